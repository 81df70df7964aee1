"""How far two sets of heads are apart, pooled over images."""

from dataclasses import dataclass

import numpy as np

from ssdgate.detection.boxes import iou
from ssdgate.detection.types import Array, Heads

_MOST_PAIRS = 500


@dataclass
class Ratio:
    part: float = 0.0
    whole: float = 0.0

    def add(self, part: Array, whole: Array) -> None:
        self.part += float(part.sum())
        self.whole += float(whole.sum())

    @property
    def value(self) -> float:
        return self.part / self.whole if self.whole else 0.0


class HeadTally:
    """Errors on the union of both sides' highest scores; the background would drown them.

    Score differences within `step` are not counted: 8-bit scores of 0.004 and 0.008 are
    neighbours, not a 50% error.
    """

    def __init__(self, *, step: float = 0.0) -> None:
        self._step = step
        self._scores, self._boxes = Ratio(), Ratio()
        self.images = 0
        self.pairs: list[tuple[float, float]] = []  # of the first images' highest scores

    def add(self, a: Heads, b: Heads) -> None:
        self.images += 1
        top = np.union1d(a.highest, b.highest)
        ours, theirs = a.scores.flat[top], b.scores.flat[top]
        if len(self.pairs) < _MOST_PAIRS:
            self.pairs += zip(ours.tolist(), theirs.tolist(), strict=True)
        weights = np.maximum(np.abs(ours), np.abs(theirs))
        self._scores.add(np.maximum(np.abs(ours - theirs) - self._step, 0), weights)

        anchors = top // a.scores.shape[1]
        ours, theirs = a.boxes[anchors], b.boxes[anchors]
        if a.decoded and b.decoded:
            self._boxes.add(weights * (1 - iou(ours, theirs)), weights)
        elif not a.decoded and not b.decoded:
            sizes = np.maximum(np.abs(ours), np.abs(theirs)).sum(axis=1)
            self._boxes.add(weights * np.abs(ours - theirs).sum(axis=1), weights * sizes)

    @property
    def score_error(self) -> float:
        return self._scores.value

    @property
    def score_sum(self) -> float:
        return self._scores.part

    @property
    def box_error(self) -> float:
        """Mean 1 - IoU, or the relative error of encodings, weighted by score."""
        return self._boxes.value

    @property
    def has_boxes(self) -> bool:
        return self._boxes.whole > 0
