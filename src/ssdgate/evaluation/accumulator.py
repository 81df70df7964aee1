"""Accumulates one export's predictions, image by image, into its measurements."""

from dataclasses import replace

from ssdgate.base.tolerances import Tolerance
from ssdgate.detection.types import CONFIDENT, FAINT, Detections
from ssdgate.evaluation.comparison import Comparison
from ssdgate.evaluation.measurements import Measurements
from ssdgate.images.picture import Picture, Size
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction, detections_in
from ssdgate.subjects.preprocessing import to_image_coords

SAMPLE = 8  # the number of images on which diagnosis runs the models again


class Accumulator:
    def __init__(
        self, subject: ModelSubject, tolerance: Tolerance | None, truth: GroundTruth | None
    ) -> None:
        """With no `tolerance`, it is compared with nothing."""
        self._subject, self._annotated = subject, truth.images if truth else {}
        self._measured, self._confident, self._sample = Measurements(), False, list[Prediction]()
        self._comparison = Comparison.empty(tolerance) if tolerance else None
        self._found: dict[str, tuple[Size, Detections]] = {}
        self._allowed: dict[str, tuple[Size, Detections]] = {}

    def without_low_scores(self, picture: Picture, own: Prediction) -> Prediction:
        """Skip low scores in the NMS replay, which they slow down, unless a replay has failed."""
        if self._measured.replayed_wrong or picture.name in self._annotated:
            return own
        partial = Prediction(own.final, own.raw, own.nms, own.tensors, floor=FAINT)
        return own if partial.replay and partial.replay.wrong else partial

    def validate(self, picture: Picture, own: Prediction) -> None:
        self._measured = self._measured.plus(picture.name, own)

    def add(
        self,
        picture: Picture,
        own: Prediction,
        expected: Prediction | None,
        earlier: Prediction | None,
    ) -> None:
        """Add an image. The reference gave `expected` on it, and `earlier` on the one before."""
        self.validate(picture, own)
        self._sample += [own] if len(self._sample) < SAMPLE else []
        if own.violations:
            return
        subject, annotated = self._subject, picture.name in self._annotated
        if not self._confident and (scored := own.candidates or own.detections):
            self._confident = bool(scored.scores.max() >= CONFIDENT)
        if annotated and (found := detections_in(picture, own, subject.spec)) is not None:
            self._found[picture.name] = picture.size, found
        if self._comparison and expected and not expected.violations:
            self._comparison = self._comparison.plus(expected, own, earlier, picture=picture)
            if annotated and (allowed := self._comparison.allowed(expected, own)) is not None:
                allowed = to_image_coords(subject.spec, picture, allowed)
                self._allowed[picture.name] = picture.size, allowed

    def measurements(self) -> Measurements:
        return replace(
            self._measured,
            confident=self._confident,
            sample=tuple(self._sample),
            comparison=self._comparison,
            found=dict(self._found),
            allowed=dict(self._allowed),
        )
