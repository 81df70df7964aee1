"""Runs one export on fuzzed images. Each image is examined once, for all rules."""

import contextlib
from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import SAME_OUTPUTS
from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.evaluation.fuzz_cache import Drawn, FuzzCache
from ssdgate.images.picture import Picture
from ssdgate.subjects.model import ModelSubject, tolerance_between
from ssdgate.subjects.prediction import Prediction


@dataclass(frozen=True)
class FuzzResult:
    refusal: ModelError | None = None  # it did not run
    violation: str | None = None
    leaves_a_trace: bool = False  # it changed the result of the next image
    error: float = 0.0  # of its candidates, as in the heads check
    largest_gap: float = 0.0  # between one of its scores and the reference's

    @property
    def valid(self) -> bool:
        return not (self.refusal or self.violation)


class FuzzRunner:
    def __init__(
        self,
        subject: ModelSubject,
        control_image: Picture,
        fuzz_cache: FuzzCache,
        *,
        compares: bool,
    ) -> None:
        """`control_image` runs after each fuzzed image, to show state that leaks between runs."""
        self._subject, self.control_image, self._cache = subject, control_image, fuzz_cache
        self._reference = fuzz_cache.reference if compares else None
        self.tolerance = tolerance_between(subject, self._reference) if self._reference else None
        subject.predict_one(control_image)
        self._usual = subject.predict_one(control_image)
        self.repeatable = not _differ(subject.predict_one(control_image), self._usual, SAME_OUTPUTS)
        self.examined: dict[Drawn, FuzzResult] = {}

    def examine(self, drawn: Drawn) -> FuzzResult:
        if drawn not in self.examined:
            try:
                self.examined[drawn] = self._examine(self._cache.picture(drawn))
            except ModelError as error:
                self.examined[drawn] = FuzzResult(refusal=error)
        return self.examined[drawn]

    def same_in_a_batch(self, drawn: Drawn) -> bool | None:
        """Return whether batching leaves its results unchanged, or None if it takes no batch."""
        picture = self._cache.picture(drawn)
        with contextlib.suppress(ModelError):
            alone = self._subject.predict_one(picture), self._usual
            if together := self._subject.predict_batch([picture, self.control_image]):
                noise = max(tolerance_between(self._subject).tie, 1e-3)
                return not any(_differ(a, b, noise) for a, b in zip(alone, together, strict=True))
        return None

    def _examine(self, picture: Picture) -> FuzzResult:
        prediction = self._subject.predict_one(picture)
        control = self._subject.predict_one(self.control_image)
        if trace := _differ(control, self._usual, SAME_OUTPUTS):
            self._subject.predict_one(self.control_image)  # to reset its state
        if prediction.violations:
            return FuzzResult(violation=next(iter(prediction.violations.values())))
        if self._subject is self._cache.reference:
            self._cache.note(picture, prediction)
        expected = None
        with contextlib.suppress(ModelError):  # the reference's own search reports this
            expected = self._cache.expected(picture) if self._reference else None
        if not (expected and prediction.candidates and self.tolerance):
            return FuzzResult(leaves_a_trace=trace)
        tally = CandidateErrors(self.tolerance.score_step).plus(expected, prediction.candidates)
        # Another export's anchors may be rounded, which is no fault of this file.
        exact_boxes = self.tolerance.boxes.fine <= self.tolerance.scores.fine
        return FuzzResult(
            leaves_a_trace=trace,
            error=max(tally.score_error, tally.box_error if exact_boxes else 0),
            largest_gap=float(np.abs(expected.scores - prediction.candidates.scores).max()),
        )


def _differ(a: Prediction, b: Prediction, within: float) -> bool:
    if not (a.final or a.raw):
        tensors = zip(a.tensors.values(), b.tensors.values(), strict=True)
        return not all(np.allclose(x, y, within, within) for x, y in tensors)
    if a.candidates and b.candidates:
        ours, theirs = a.candidates, b.candidates
        pairs = (ours.scores, theirs.scores), (ours.boxes, theirs.boxes)
        if not all(x.shape == y.shape and np.allclose(x, y, within, within) for x, y in pairs):
            return True
    if a.detections is None or b.detections is None:
        return (a.detections is None) != (b.detections is None)
    # A tie can change which box is kept, and so the end of the list.
    shown = max(len(a.detections), len(b.detections)) if within == SAME_OUTPUTS else 1
    padded = (np.append(found.scores, np.zeros(shown)) for found in (a.detections, b.detections))
    first, second = (np.sort(scores)[::-1][:shown] for scores in padded)
    return not np.allclose(first, second, 0, within)
