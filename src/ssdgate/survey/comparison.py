"""One export beside the reference, stage by stage, pooled over pictures."""

import math
from dataclasses import dataclass

from ssdgate.detection.heads import HeadTally
from ssdgate.detection.matching import MatchTally
from ssdgate.detection.nms import USUAL_NMS, Favoured, gather, suppress
from ssdgate.detection.types import FAINT, Detections, Heads, Nms
from ssdgate.images.picture import Picture
from ssdgate.survey.costs import Cost, Setting, add_costs
from ssdgate.survey.reading import Reading
from ssdgate.survey.tolerance import LEAST_EVIDENCE, Tolerance

# Boxes of the same anchor overlap unless the two files list their anchors in different orders.
_UNRELATED_BOXES = 0.8
_WORST = 3


@dataclass(frozen=True)
class Example:
    badness: tuple[int, float]  # detections without a partner, then the summed score error
    picture: Picture
    expected: Detections
    found: Detections


class Comparison:
    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self.heads = HeadTally(step=tolerance.score_step)
        # The reference against itself one picture earlier: the error of ignoring the image.
        self.variation = HeadTally(step=tolerance.score_step)
        self.matches = MatchTally()
        self.costs: dict[Setting, Cost] = {}
        self.settings: tuple[Nms, Nms] | None = None  # the reference's, then the export's
        self.head_shapes: tuple[tuple[int, ...], ...] = ()
        self.has_detections = False
        self.worst: list[Example] = []
        self.layer_errors: dict[str, float] = {}  # measured only to explain a disagreement

    def add(
        self,
        reference: Reading,
        own: Reading,
        earlier: Reading | None = None,
        *,
        picture: Picture | None = None,
    ) -> None:
        aligned, before = False, (self.heads.score_sum, self.matches.missing + self.matches.extra)
        if reference.heads and own.heads:
            self.head_shapes = (reference.heads.scores.shape, own.heads.scores.shape)
            if aligned := self.head_shapes[0] == self.head_shapes[1]:
                self.heads.add(reference.heads, own.heads)
                if earlier and earlier.heads and not earlier.violations:
                    self.variation.add(reference.heads, earlier.heads)
        basis = _basis(reference)
        if basis and (own.detections is not None or (own.heads and own.heads.decoded)):
            self.has_detections = True
            theirs, ours = self.settings = _settings(reference, own)
            add_costs(self.costs, basis, theirs, ours)
            lists = self._match(basis, reference, own, ours, aligned and basis is reference.heads)
            if picture:
                badness = (
                    self.matches.missing + self.matches.extra - before[1],
                    self.heads.score_sum - before[0],
                )
                self.worst = sorted(
                    [*self.worst, Example(badness, picture, *lists)], key=lambda e: e.badness
                )[-_WORST:]

    def allowed(self, reference: Reading, own: Reading) -> Detections | None:
        """All that the reference would detect under the export's settings."""
        if (basis := _basis(reference)) is None:
            return None
        nms = _settings(reference, own)[1] if own.listed else USUAL_NMS
        # Ties go the export's way, as in the replay.
        same_anchors = own.heads and basis.scores.shape == own.heads.scores.shape
        favoured = Favoured(own.replay.kept, 1e-6) if own.replay and same_anchors else None
        return gather(basis, suppress(basis, nms, favoured=favoured))

    @property
    def anchors_correspond(self) -> bool:
        heads = self.heads
        shuffled = heads.box_error > _UNRELATED_BOXES and heads.score_error > _UNRELATED_BOXES
        return heads.images > 0 and not (shuffled and self.has_detections)

    @property
    def heads_vary(self) -> bool:
        """Heads that ignore the image agree with anything, so they must move more than they err."""
        return self.variation.score_error > max(2 * self.heads.score_error, 0.01)

    @property
    def other_network(self) -> bool:
        """One network may show its background column or not, but never other anchors."""
        if not self.head_shapes:
            return False
        (anchors, classes), (own_anchors, own_classes) = self.head_shapes
        return anchors != own_anchors or abs(classes - own_classes) > 1

    @property
    def detections_decide(self) -> bool:
        """The heads say nothing, either way."""
        return not self.anchors_correspond and not self.other_network

    @property
    def scores_agree(self) -> bool:
        return self.heads.score_error <= self.tolerance.scores.fine

    @property
    def boxes_agree(self) -> bool:
        return self.heads.box_error <= self.tolerance.boxes.fine

    @property
    def heads_agree(self) -> bool:
        return self.scores_agree and self.boxes_agree and self.heads.has_boxes and self.heads_vary

    @property
    def heads_broken(self) -> bool:
        heads, limits = self.heads, self.tolerance
        beyond = heads.score_error > limits.scores.broken or heads.box_error > limits.boxes.broken
        return beyond and self.anchors_correspond

    @property
    def detections_within_limits(self) -> bool:
        matches, limits = self.matches, self.tolerance
        return (
            matches.matched >= limits.matched and matches.disagreement <= limits.disagreement.broken
        )

    @property
    def measure(self) -> str:
        return "score error" if self.anchors_correspond else "disagreement"

    @property
    def error(self) -> float:
        """By the sharpest measure that applies; infinite if there is too little evidence."""
        if self.anchors_correspond:
            return self.heads.score_error
        return self.matches.disagreement if self.matches.evidence >= LEAST_EVIDENCE else math.inf

    @property
    def agrees(self) -> bool:
        if self.anchors_correspond:
            return self.scores_agree and self.boxes_agree
        return self.detections_within_limits and not self.other_network

    def _match(
        self, basis: Heads, reference: Reading, own: Reading, nms: Nms, aligned: bool
    ) -> tuple[Detections, Detections]:
        """Compare under the export's settings, whose own cost is counted apart."""
        tie = self.tolerance.tie
        found, kept = own.detections, own.replay.kept if own.replay else None
        if found is None:
            assert own.heads
            kept = suppress(own.heads, nms, floor=FAINT)
            found = gather(own.heads, kept)
        favoured = Favoured(kept, tie) if aligned and kept is not None else None
        expected = gather(basis, suppress(basis, nms, floor=FAINT, favoured=favoured))
        cutoff = _cutoff(expected, nms)
        if basis is not reference.heads and reference.detections is not None:
            cutoff = max(cutoff, _cutoff(reference.detections, _settings(reference, own)[0]))
        self.matches.add(expected, found, cutoffs=(cutoff + tie, _cutoff(found, nms) + tie))
        return expected, found


def _basis(reference: Reading) -> Heads | None:
    """What the reference's detections can be worked out from, under any settings."""
    if reference.detections is None:
        return reference.heads if reference.heads and reference.heads.decoded else None
    if reference.replay and not reference.replay.wrong:
        return reference.heads
    return Heads.of(reference.detections)


def _settings(reference: Reading, own: Reading) -> tuple[Nms, Nms]:
    """Each side's settings. What a file does not tell is taken to be as in the other."""

    def complete(reading: Reading, other: Reading) -> Nms:
        if reading.nms:
            return reading.nms
        if reading.listed:
            return Nms(iou=other.nms.iou if other.nms else 1.0, cap=reading.listed.slots)
        return other.nms or Nms(cap=other.listed.slots if other.listed else 100)

    return complete(reference, own), complete(own, reference)


def _cutoff(detections: Detections, nms: Nms) -> float:
    """The score below which a list says nothing."""
    full = len(detections) > 0 and len(detections) == nms.cap
    return float(detections.scores.min()) if full else nms.score_threshold
