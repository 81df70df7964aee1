"""Errors between two models' scores and boxes before NMS, averaged over images."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ssdgate.detection.boxes import iou
from ssdgate.detection.types import SIGMOID_ERROR, Array, Candidates

_MAX_PAIRS = 500


@dataclass(frozen=True)
class Ratio:
    part: float = 0.0
    whole: float = 0.0

    def plus(self, part: Array, whole: Array) -> "Ratio":
        return Ratio(self.part + float(part.sum()), self.whole + float(whole.sum()))

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0


@dataclass(frozen=True)
class CandidateErrors:
    """Errors on the highest scores of either side, since the background would dominate a mean.

    Score differences up to `step` are not counted: 8-bit scores of 0.004 and 0.008 are one
    quantization step apart, which is not a 50% error.
    """

    step: float = 0.0
    images: int = 0
    scores: Ratio = Ratio()
    boxes: Ratio = Ratio()
    pairs: tuple[tuple[float, float], ...] = ()  # both sides' top scores on the first images

    @classmethod
    def of(
        cls, sides: Iterable[tuple[Candidates, Candidates]], step: float = 0.0
    ) -> "CandidateErrors":
        return reduce(lambda tally, heads: tally.plus(*heads), sides, cls(step))

    def plus(self, a: Candidates, b: Candidates) -> "CandidateErrors":
        top = np.array(sorted({*a.highest.tolist(), *b.highest.tolist()}), int)
        pairs, boxes = self.pairs, self.boxes
        ours, theirs = a.scores.take(top), b.scores.take(top)
        if len(pairs) < _MAX_PAIRS:
            pairs += tuple(zip(ours.tolist(), theirs.tolist(), strict=True))
        weights = np.maximum(np.abs(ours), np.abs(theirs))
        gaps = np.abs(ours - theirs) - self.step
        scores = self.scores.plus(np.where(gaps <= SIGMOID_ERROR, 0, gaps), weights)

        anchors = top // a.scores.shape[1]
        ours, theirs = a.boxes[anchors], b.boxes[anchors]
        if a.decoded and b.decoded:
            boxes = boxes.plus(weights * (1 - iou(ours, theirs)), weights)
        elif not a.decoded and not b.decoded and a.offsets == b.offsets:
            sizes = np.maximum(np.abs(ours), np.abs(theirs)).sum(axis=1)
            boxes = boxes.plus(weights * np.abs(ours - theirs).sum(axis=1), weights * sizes)
        return CandidateErrors(self.step, self.images + 1, scores, boxes, pairs)

    @property
    def score_error(self) -> float:
        return self.scores.value

    @property
    def box_error(self) -> float:
        """Mean 1 - IoU, or the relative error of encodings, weighted by score."""
        return self.boxes.value

    @property
    def has_boxes(self) -> bool:
        return self.boxes.whole > 0
