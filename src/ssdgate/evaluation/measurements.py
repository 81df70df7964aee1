"""The measurements of one export, and how they are accumulated image by image."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from ssdgate.base.tolerances import Tolerance
from ssdgate.detection.nms import suppress
from ssdgate.detection.types import CONFIDENT, FAINT, Detections, Nms
from ssdgate.evaluation.comparison import Comparison
from ssdgate.heads.detections import Violation
from ssdgate.images.picture import Picture, Size
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction, detections_in
from ssdgate.subjects.preprocessing import to_image_coords

_COUNTED = 100  # the number of images on which confident detections are counted
SAMPLE = 8  # the number of images on which diagnosis runs the models again
Found = Mapping[str, tuple[Size, Detections]]  # by annotated image


@dataclass(frozen=True)
class ViolationCount:
    pictures: int
    first: str  # the name of the first such image
    words: str  # what is wrong on that one


@dataclass(frozen=True)
class Measurements:
    pictures: int = 0
    violations: Mapping[Violation, ViolationCount] = field(default_factory=dict)
    pictures_with_leftovers: int = 0
    scores_out_of_range: bool = False  # ahead of NMS, by more than rounding
    listed: int = 0  # detections, including low scores that were not replayed
    replayed: int = 0
    replayed_wrong: int = 0
    below_threshold: int = 0
    confident: bool = False  # whether any score on any image is confident
    counts: tuple[int, ...] = ()  # of the confident detections in each of the first images
    sample: tuple[Prediction, ...] = ()  # on the first images, for diagnosis to start from
    comparison: Comparison | None = None
    found: Found = field(default_factory=dict)
    allowed: Found = field(default_factory=dict)  # the reference's, under this export's settings

    def plus(self, picture: str, prediction: Prediction) -> "Measurements":
        """Return the counts with one more image. `Accumulator` keeps the other fields."""
        final, candidates, replay = prediction.final, prediction.candidates, prediction.replay
        violations, below, out_of_range = dict(self.violations), 0, False
        for violation, words in prediction.violations.items():
            known = violations.get(violation, ViolationCount(0, picture, words))
            violations[violation] = replace(known, pictures=known.pictures + 1)
        if candidates and prediction.violations:
            out_of_range = bool(((candidates.scores < -0.01) | (candidates.scores > 1.01)).any())
        if final and prediction.nms and prediction.detections:
            lowest = prediction.nms.score_threshold - final.step - 1e-3
            below = int((prediction.detections.scores < lowest).sum())
        stale = bool(final and final.has_stale_rows)
        listed = max(replay.total, len(prediction.detections or ())) if replay else 0
        return Measurements(
            pictures=self.pictures + 1,
            violations=violations,
            pictures_with_leftovers=self.pictures_with_leftovers + stale,
            scores_out_of_range=self.scores_out_of_range or out_of_range,
            replayed=self.replayed + (replay.total if replay else 0),
            listed=self.listed + listed,
            replayed_wrong=self.replayed_wrong + (replay.wrong if replay else 0),
            below_threshold=self.below_threshold + below,
        )


class Accumulator:
    def __init__(
        self, subject: ModelSubject, tolerance: Tolerance | None, annotated: Container[str] | None
    ) -> None:
        """With no `tolerance`, it is compared with nothing. `annotated` names images to score."""
        self._subject, self._annotated = subject, annotated or ()
        self._measured, self._confident, self._sample = Measurements(), False, list[Prediction]()
        self._counts: list[int] = []
        self._comparison = Comparison.empty(tolerance, subject.spec.nms) if tolerance else None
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
        if len(self._counts) < _COUNTED:
            self._counts.append(_count_confident(own, subject.spec.nms))
        if self._comparison and expected and not expected.violations:
            self._comparison = self._comparison.plus(expected, own, earlier, picture=picture)
            if annotated and (allowed := self._comparison.allowed(expected, own)) is not None:
                allowed = to_image_coords(subject.spec, picture, allowed)
                self._allowed[picture.name] = picture.size, allowed

    def measurements(self) -> Measurements:
        return replace(
            self._measured,
            confident=self._confident,
            counts=tuple(self._counts),
            sample=tuple(self._sample),
            comparison=self._comparison,
            found=dict(self._found),
            allowed=dict(self._allowed),
        )


def _count_confident(prediction: Prediction, usual: Nms) -> int:
    if (detections := prediction.detections) is not None:
        return int((detections.scores >= CONFIDENT).sum())
    if (candidates := prediction.candidates) and candidates.decoded:
        return len(suppress(candidates, usual, floor=CONFIDENT))
    # Without anchors there is no NMS, so at most one object is certain.
    return int(bool(candidates and candidates.top_score >= CONFIDENT))
