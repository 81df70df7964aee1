"""Compares one export with the reference at each stage, summed over images."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ssdgate.base.tolerances import LEAST_EVIDENCE, ON_FOREIGN_IMAGES, UNRELATED_BOXES, Tolerance
from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.detection.matching import MatchTally
from ssdgate.detection.nms import USUAL_NMS, Favoured, gather, suppress
from ssdgate.detection.parts import PartTally
from ssdgate.detection.types import CONFIDENT, FAINT, Candidates, Detections, Nms
from ssdgate.evaluation.costs import DetectionChanges, plus_costs
from ssdgate.images.picture import Picture
from ssdgate.subjects.prediction import Prediction

_FEW_SLOTS = 10
_WORST = 3
_WHOLE_IMAGES, _ENOUGH_VARIATION = 4, 32  # images


@dataclass(frozen=True)
class Example:
    error: tuple[int, float]  # unmatched detections, then the summed score error
    picture: Picture
    expected: Detections
    found: Detections


@dataclass(frozen=True)
class Comparison:
    tolerance: Tolerance
    heads: CandidateErrors
    # The reference against itself on the previous image: the error of a model that ignores images.
    variation: CandidateErrors
    matches: MatchTally = field(default_factory=MatchTally)
    costs: DetectionChanges = field(default_factory=dict)
    settings: tuple[Nms, Nms] | None = None  # the reference's, then the export's
    head_shapes: tuple[tuple[int, ...], ...] = ()
    worst: tuple[Example, ...] = ()
    parts: PartTally | None = None
    usual: Nms = USUAL_NMS  # for raw outputs

    @classmethod
    def empty(cls, tolerance: Tolerance, usual: Nms = USUAL_NMS) -> "Comparison":
        step = tolerance.score_step
        return cls(tolerance, CandidateErrors(step), CandidateErrors(step), usual=usual)

    def plus(
        self,
        reference: Prediction,
        own: Prediction,
        earlier: Prediction | None = None,
        *,
        picture: Picture | None = None,
    ) -> "Comparison":
        heads, variation, parts, shapes = self.heads, self.variation, self.parts, self.head_shapes
        aligned = False
        if reference.candidates and own.candidates:
            shapes = reference.candidates.scores.shape, own.candidates.scores.shape
            if aligned := shapes[0] == shapes[1]:
                heads = heads.plus(reference.candidates, own.candidates)
                parts = self._parts(reference.candidates, own.candidates) if picture else parts
                # Once the candidates are known to vary, later images skip this.
                before = earlier.candidates if earlier and not earlier.violations else None
                skip = variation.images >= _ENOUGH_VARIATION and self.heads_vary
                if before and before.scores.shape == shapes[0] and not skip:
                    variation = variation.plus(reference.candidates, before)
        matches, costs, settings, worst = self.matches, self.costs, self.settings, self.worst
        source = _source_candidates(reference)
        if source and (own.detections is not None or (own.candidates and own.candidates.decoded)):
            settings = _settings(reference, own, self.usual)
            matches, expected, found = self._match(source, reference, own, aligned)
            costs = plus_costs(costs, source, *settings)
            alone = matches.missing + matches.extra - self.matches.missing - self.matches.extra
            error = alone, heads.scores.part - self.heads.scores.part
            if picture and (len(worst) < _WORST or error >= worst[0].error):
                examples = (*worst, Example(error, picture, expected, found))
                worst = tuple(sorted(examples, key=lambda example: example.error)[-_WORST:])
        return Comparison(
            self.tolerance,
            heads,
            variation,
            matches,
            costs,
            settings,
            shapes,
            worst,
            parts,
            self.usual,
        )

    def allowed(self, reference: Prediction, own: Prediction) -> Detections | None:
        """Return what the reference would detect with the export's NMS settings."""
        if (source := _source_candidates(reference)) is None:
            return None
        nms = _settings(reference, own, self.usual)[1] if own.final else self.usual
        # Ties are broken in the export's favour, as in the replay.
        same_anchors = own.candidates and source.scores.shape == own.candidates.scores.shape
        favoured = Favoured(own.replay.kept, 1e-6) if own.replay and same_anchors else None
        return gather(source, suppress(source, nms, favoured=favoured))

    @property
    def has_detections(self) -> bool:
        return self.settings is not None

    @property
    def anchors_correspond(self) -> bool:
        heads = self.heads
        shuffled = heads.box_error > UNRELATED_BOXES and heads.score_error > UNRELATED_BOXES
        return heads.images > 0 and not (shuffled and self.has_detections)

    @property
    def heads_vary(self) -> bool:
        """Whether the candidates change between images by more than their error."""
        return self.variation.score_error > max(2 * self.heads.score_error, 0.01)

    @property
    def other_network(self) -> bool:
        """Whether the anchors or classes differ in number, apart from a background column."""
        if not self.head_shapes:
            return False
        (anchors, classes), (own_anchors, own_classes) = self.head_shapes
        return anchors != own_anchors or abs(classes - own_classes) > 1

    @property
    def detections_decide(self) -> bool:
        """Whether only detections can be compared, since the anchors do not correspond."""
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
        heads, tolerance = self.heads, self.tolerance
        scores, doubtful = tolerance.scores.broken, tolerance.scores.fine < tolerance.scores.broken
        # A quantized model is as noisy on photos with no objects as on generated scenes.
        if doubtful and self.has_detections and self.matches.evidence < LEAST_EVIDENCE:
            scores = max(scores, ON_FOREIGN_IMAGES)
        beyond = heads.score_error > scores or heads.box_error > tolerance.boxes.broken
        return beyond and self.anchors_correspond

    @property
    def detections_within_tolerance(self) -> bool:
        close = self.matches.disagreement <= self.tolerance.disagreement.broken
        return close and self.matches.matched >= self.tolerance.matched

    @property
    def measure(self) -> str:
        return "score error" if self.anchors_correspond else "disagreement"

    @property
    def error(self) -> float:
        """The score error, or else the disagreement; infinite if there is too little evidence."""
        if self.anchors_correspond:
            return self.heads.score_error
        return self.matches.disagreement if self.matches.evidence >= LEAST_EVIDENCE else math.inf

    @property
    def agrees(self) -> bool:
        if self.anchors_correspond:
            return self.scores_agree and self.boxes_agree
        return self.detections_within_tolerance and not self.other_network

    def _parts(self, reference: Candidates, own: Candidates) -> PartTally:
        # In float even the lowest scores are exact, so a few images show every class and map.
        sharp = not self.tolerance.precision.quantized and self.heads.images < _WHOLE_IMAGES
        parts = self.parts or PartTally.empty(reference)
        floor = 0 if sharp else FAINT
        return parts.plus(reference, own, floor=floor, step=self.tolerance.score_step)

    def _match(
        self, source: Candidates, reference: Prediction, own: Prediction, aligned: bool
    ) -> tuple[MatchTally, Detections, Detections]:
        """Match detections under the export's NMS settings, whose cost is counted separately."""
        tie, (theirs, nms) = self.tolerance.tie, _settings(reference, own, self.usual)
        aligned = aligned and source is reference.candidates
        found, kept = own.detections, own.replay.kept if own.replay else None
        if found is None:
            assert own.candidates
            kept = suppress(own.candidates, nms, floor=FAINT)
            found = gather(own.candidates, kept)
        survivors = suppress(source, nms, floor=FAINT)
        if not len(survivors) and found.scores.max(initial=0) < FAINT:
            nothing = found.where(slice(0))
            return self.matches, nothing, nothing
        if aligned and kept is not None and not np.array_equal(survivors, kept):
            survivors = suppress(source, nms, floor=FAINT, favoured=Favoured(kept, tie))
        expected = gather(source, survivors)
        cutoff = _cutoff(expected, nms)
        if source is not reference.candidates and reference.detections is not None:
            cutoff = max(cutoff, _cutoff(reference.detections, theirs))
        cutoffs = cutoff + tie, _cutoff(found, nms) + tie
        return self.matches.plus(expected, found, cutoffs=cutoffs), expected, found


def _source_candidates(reference: Prediction) -> Candidates | None:
    """Return the candidates from which the reference's detections follow under any settings."""
    if reference.detections is None:
        candidates = reference.candidates
        return candidates if candidates and candidates.decoded else None
    if reference.replay and not reference.replay.wrong:
        return reference.candidates
    return Candidates.of(reference.detections)


def _settings(reference: Prediction, own: Prediction, usual: Nms) -> tuple[Nms, Nms]:
    """Return the NMS settings of both. Those that a file does not state are the other's."""

    def complete(prediction: Prediction, other: Prediction) -> Nms:
        if prediction.nms:
            return prediction.nms
        if prediction.final:
            iou = other.nms.iou if other.nms else 1.0
            return Nms(iou=iou, max_detections=prediction.final.slots)
        return other.nms or (Nms(max_detections=other.final.slots) if other.final else usual)

    theirs, ours = complete(reference, own), complete(own, reference)
    if reference.final is None and theirs.score_threshold > CONFIDENT:
        theirs = replace(theirs, score_threshold=0.0)  # raw outputs lose nothing to a threshold
    if reference.final is None and (theirs.max_detections or _FEW_SLOTS) < _FEW_SLOTS:
        theirs = replace(theirs, max_detections=USUAL_NMS.max_detections)
    return theirs, ours


def _cutoff(detections: Detections, nms: Nms) -> float:
    """Return the score below which detections may be missing from the list."""
    full = len(detections) > 0 and len(detections) == nms.max_detections
    return float(detections.scores.min()) if full else nms.score_threshold
