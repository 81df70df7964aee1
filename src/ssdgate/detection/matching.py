"""One-to-one matching of detections, and its statistics pooled over images."""

from dataclasses import dataclass

import numpy as np

from ssdgate.detection.boxes import clip, iou
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections

PAIR_IOU = 0.5


def match_detections(a: Detections, b: Detections) -> tuple[Array, Array, Array]:
    """Pair detections of one class, highest IoU first. Return rows of `a` and `b`, and IoUs.

    This is greedy on purpose. An optimal assignment can swap partners, which shows up as score
    differences that do not exist.
    """
    overlap = iou(clip(a.boxes)[:, None], clip(b.boxes)) * (a.classes[:, None] == b.classes)
    rows, columns = np.nonzero(overlap >= PAIR_IOU)
    partners: dict[int, int] = {}
    for best in np.argsort(-overlap[rows, columns], kind="stable"):
        if rows[best] not in partners and columns[best] not in partners.values():
            partners[rows[best]] = columns[best]
    ours, theirs = np.array(list(partners), int), np.array(list(partners.values()), int)
    return ours, theirs, overlap[ours, theirs]


def _weigh(scores: Array, paired: Array, cutoff: float) -> tuple[int, int, float]:
    """Return one side's counts of confident and of unmatched detections, and its total weight."""
    unmatched = np.ones(len(scores), bool)
    unmatched[paired] = False
    counted = ~unmatched | (scores > cutoff)
    confident = counted & (scores >= CONFIDENT)
    weight = float((scores[counted] - FAINT).sum())
    return int(confident.sum()), int((confident & unmatched).sum()), weight


@dataclass(frozen=True)
class MatchTally:
    expected: int = 0  # confident detections on each side
    found: int = 0
    missing: int = 0  # those of them with no partner
    extra: int = 0
    shared_weight: float = 0.0
    weight: float = 0.0

    def plus(
        self, expected: Detections, found: Detections, *, cutoffs: tuple[float, float] = (0, 0)
    ) -> "MatchTally":
        """Add one image. An unmatched detection below the other side's cutoff is not counted."""
        expected, found = (side.where(side.scores >= FAINT) for side in (expected, found))
        if not (len(expected) or len(found)):
            return self
        rows, columns, overlaps = match_detections(expected, found)
        lower = np.minimum(expected.scores[rows], found.scores[columns])
        theirs, missing, their_weight = _weigh(expected.scores, rows, cutoffs[1])
        ours, extra, our_weight = _weigh(found.scores, columns, cutoffs[0])
        return MatchTally(
            self.expected + theirs,
            self.found + ours,
            self.missing + missing,
            self.extra + extra,
            self.shared_weight + float(2 * ((lower - FAINT) * overlaps).sum()),
            self.weight + their_weight + our_weight,
        )

    @property
    def evidence(self) -> int:
        return max(self.expected, self.found)

    @property
    def matched(self) -> float:
        """The fraction of confident detections, on both sides, that have a partner."""
        return 1 - (self.missing + self.extra) / max(self.expected + self.found, 1)

    @property
    def disagreement(self) -> float:
        """0 for equal lists, 1 for lists with nothing in common; weighted by score and IoU."""
        return max(1 - self.shared_weight / self.weight, 0.0) if self.weight else 0.0
