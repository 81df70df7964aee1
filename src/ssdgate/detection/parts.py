"""Errors between two sets of candidates per class and per feature map, which a mean would hide."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ssdgate.detection.boxes import iou
from ssdgate.detection.types import CONFIDENT, SIGMOID_ERROR, Array, Candidates

_MAX_MAPS = 16
_NEXT_MAP = 0.05  # when the anchors' y drops by this much, the next feature map starts


@dataclass(frozen=True)
class PartError:
    scores: float
    boxes: float
    confident: int  # the number of scores that are confident on either side


@dataclass(frozen=True)
class PartTally:
    """Running sums. The rows hold score differences, their weights, and confident scores."""

    by_class: Array
    by_anchor: Array  # has two more rows: box differences and their weights

    @classmethod
    def empty(cls, candidates: Candidates) -> "PartTally":
        anchors, classes = candidates.scores.shape
        return cls(np.zeros((3, classes)), np.zeros((5, anchors)))

    def plus(self, a: Candidates, b: Candidates, *, floor: float, step: float) -> "PartTally":
        """Add one image. Scores that are under `floor` on both sides are left out."""
        if a.scores.shape != (self.by_anchor.shape[1], self.by_class.shape[1]):
            return self
        if max(a.top_score, b.top_score) < floor:
            return self
        best = np.maximum(a.best_scores, b.best_scores)
        rows = np.flatnonzero(best >= floor)
        theirs, ours = a.scores[rows], b.scores[rows]
        weights = np.maximum(theirs, ours)
        counted = weights >= floor
        gaps = np.maximum(np.abs(theirs - ours) - step - SIGMOID_ERROR, 0)
        sums = (gaps * counted, weights * counted, weights >= CONFIDENT)
        by_anchor = self.by_anchor.copy()
        by_anchor[:3, rows] += [part.sum(axis=1) for part in sums]
        if a.decoded and b.decoded:
            box_gaps = 1 - iou(a.boxes[rows], b.boxes[rows])
            by_anchor[3:, rows] += best[rows] * box_gaps, best[rows]
        return PartTally(self.by_class + [part.sum(axis=0) for part in sums], by_anchor)

    def classes(self) -> list[PartError]:
        return [_error(*column) for column in self.by_class.T]

    def maps(self, anchors: Array) -> list[PartError]:
        """Return each feature map's error, or [] unless the anchors are ordered by map and row."""
        starts = np.flatnonzero(np.diff(anchors[:, 0]) < -_NEXT_MAP) + 1
        if len(starts) >= _MAX_MAPS or len(anchors) != self.by_anchor.shape[1]:
            return []
        bounds = pairwise([0, *starts, len(anchors)])
        return [_error(*self.by_anchor[:, start:end].sum(axis=1)) for start, end in bounds]


def _error(
    gap: float, weight: float, confident: float, box_gap: float = 0, box_weight: float = 0
) -> PartError:
    return PartError(gap / (weight or 1), box_gap / (box_weight or 1), int(confident))
