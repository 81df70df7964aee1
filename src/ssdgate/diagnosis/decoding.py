"""Mistakes between the network and NMS: the score converter, the anchors and the box coder."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive
from ssdgate.base.remedies import Declare, Remedy, SetBoxScales, SetScoreConverter, UseAnchorsOf
from ssdgate.base.tolerances import IMPROVEMENT, NEARLY_AS_GOOD, STRONG_IMPROVEMENT
from ssdgate.base.wording import listed, named_classes
from ssdgate.detection.boxes import BoxCoder, swap_axes
from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.detection.types import Array, Candidates
from ssdgate.diagnosis.experiments import CLASS_BASE, best_trial, search
from ssdgate.diagnosis.pair import Pair
from ssdgate.evaluation.case import Case
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.head import RawOutput

_TOP_ANCHORS = 500
REORDER_OFFSETS = "Reorder the offsets: TensorFlow has y, x, h, w, and DetectionOutput x, y, w, h."


def missing_converter(case: Case) -> list[Judgement]:
    if not case.measured.scores_out_of_range or case.export.detector.head.converter:
        return []
    evidence = "No sigmoid or softmax lies between its network and its NMS."
    return [fails(evidence, SetScoreConverter(None), Cause.SCORE_CONVERTER)]


def shifted_classes(pair: Pair) -> list[Judgement]:
    """Diagnose a background that was taken for a class, or the reverse."""
    shapes, tolerance = pair.comparison.head_shapes, pair.tolerance
    same = shapes and shapes[0] == shapes[1] and pair.comparison.scores_agree
    if not shapes or pair.comparison.other_network or same:
        return []

    base = pair.own.spec.class_base.value

    def error(spec: IOSpec) -> float:
        """Return the score error with the first column of one side left out."""
        theirs, ours = (max(way * (spec.class_base.value - base), 0) for way in (-1, 1))
        width = min(shapes[0][1] - theirs, shapes[1][1] - ours)

        def columns(side: Candidates, first: int) -> Candidates:
            return replace(side, scores=side.scores[:, first:][:, :width])

        sides = ((columns(a, theirs), columns(b.candidates, ours)) for a, b in pair.candidates())
        errors = CandidateErrors.of(sides if width else (), tolerance.score_step)
        return errors.score_error if errors.images else math.inf

    before, trial = error(pair.own.spec), search(pair.own.spec, [CLASS_BASE], error)
    # Raw outputs do not say whether they have a background, so theirs is only a guess.
    if not (trial and pair.own.detector.outputs and pair.reference.detector.outputs):
        return []
    limit = min(tolerance.scores.fine, STRONG_IMPROVEMENT * before)
    if trial.error > limit or before < tolerance.scores.broken:
        return []
    evidence = (
        f"Its class ids are one too {'high' if trial.setup.class_base.value > base else 'low'}: "
        f"score error {before:.2f}; {trial.error:.3f} when shifted."
    )
    fix = "Export it with the background in column 0, and left out of num_classes."
    figure = Figure("score error", before, tolerance.scores.fine, trial.error)
    return [fails(evidence, fix, Cause.CLASS_OFFSET, figure=figure)]


def reordered_classes(pair: Pair) -> list[Judgement]:
    """Diagnose score columns that are reordered after the network."""
    pairs = [(theirs.scores, own.candidates.scores) for theirs, own in pair.candidates()]
    if not pairs or pairs[0][0].shape != pairs[0][1].shape:
        return []

    def with_background(scores: Array) -> Array:
        """Append the background column that a softmax implies."""
        return np.hstack([scores, 1 - scores.sum(axis=1, keepdims=True)])

    theirs, ours = (np.concatenate(side) for side in zip(*pairs, strict=True))
    rows = np.argsort(-theirs.max(axis=1))[:_TOP_ANCHORS]
    candidates = with_background(ours[rows])
    costs = np.array([np.abs(candidates - own[:, None]).sum(axis=0) for own in theirs[rows].T])
    classes = np.arange(len(costs))
    in_place = costs[classes, classes] <= NEARLY_AS_GOOD * costs.min(axis=1)
    order = np.where(in_place, classes, costs.argmin(axis=1))

    def reordered(own: RawOutput) -> Candidates:
        return replace(own.candidates, scores=with_background(own.candidates.scores)[:, order])

    before = _errors_after(pair, lambda own: own.candidates).score_error
    after, limit = _errors_after(pair, reordered).score_error, pair.tolerance.scores.fine
    if before <= limit or after > min(limit, STRONG_IMPROVEMENT * before):
        return []
    moved = named_classes(np.flatnonzero(order != classes).tolist(), pair.case.class_names)
    evidence = (
        f"Its scores for {moved} stand in other columns than the reference's: score error "
        f"{before:.2f}; {after:.3f} when put back."
    )
    fix = "Export it with the classes in training's order, and the background in column 0."
    figure = Figure("score error", before, limit, after)
    return [fails(evidence, fix, Cause.CLASS_OFFSET, figure=figure)]


def wrong_converter(pair: Pair) -> list[Judgement]:
    ours, theirs = pair.own.detector.head, pair.reference.detector.head
    comparison = pair.comparison
    comparable = theirs.converter and ours.converter and comparison.anchors_correspond
    if not comparable or comparison.scores_agree:
        return []
    fix = SetScoreConverter(theirs.converter)
    if ours.converted_twice and not theirs.converted_twice and ours.converter == "softmax":
        evidence = "Its scores go through a second softmax, which squeezes them together."
        return [fails(evidence, fix, Cause.SCORE_CONVERTER)]
    if ours.converter != theirs.converter:
        evidence = (
            f"Its scores come from a {ours.converter}, the reference's from a {theirs.converter}."
        )
        return [fails(evidence, fix, Cause.SCORE_CONVERTER)]

    def undo_sigmoid(own: RawOutput) -> Candidates:
        scores = np.clip(own.candidates.scores, 1e-6, 1 - 1e-6)
        return replace(own.candidates, scores=np.log(scores / (1 - scores)))

    error = _errors_after(pair, undo_sigmoid).score_error
    if error > min(comparison.tolerance.scores.fine, IMPROVEMENT * comparison.heads.score_error):
        return []
    evidence = f"Its scores went through one sigmoid too many: without it the error is {error:.3f}."
    figure = Figure("score error", comparison.heads.score_error, pair.tolerance.scores.fine, error)
    return [fails(evidence, fix, Cause.SCORE_CONVERTER, figure=figure)]


def wrong_coder(pair: Pair) -> list[Judgement]:
    comparison, tolerance = pair.comparison, pair.tolerance
    theirs, ours = pair.coders
    raw = pair.own.detector.outputs is None and comparison.heads.has_boxes
    ours = ours or (theirs if raw and "encodings" in pair.own.detector.head.returned else None)
    if theirs is None or ours is None or comparison.boxes_agree or not comparison.heads.images:
        return []
    if len(ours.anchors) != len(theirs.anchors):
        return []
    before = _errors_after(pair, lambda own: own.candidates).box_error
    if before <= tolerance.boxes.fine:
        return []  # corrected preprocessing has removed the error already
    decoders = [
        (_decoded_by(BoxCoder(theirs.anchors, ours.scales)), (Cause.ANCHORS,)),
        (_decoded_by(BoxCoder(ours.anchors, theirs.scales)), (Cause.BOX_CODER,)),
        (_decoded_by(ours, swap_axes), (Cause.BOX_ORDER,)),
        (_decoded_by(theirs), (Cause.ANCHORS, Cause.BOX_CODER)),
    ]
    trial = best_trial(decoders, lambda decode: _errors_after(pair, decode).box_error)
    # Other weights leave an error that no decoding removes.
    exact = comparison.scores_agree or pair.corrected
    fine = max(tolerance.boxes.fine, 0 if exact else STRONG_IMPROVEMENT * before)
    if trial is None or trial.error > min(fine, IMPROVEMENT * before):
        return []
    causes = trial.causes
    figure = Figure("box error", before, tolerance.boxes.fine, trial.error)
    if causes == (Cause.BOX_ORDER,):
        evidence = (
            f"Its box offsets have x and y swapped: box error {before:.3f}; "
            f"{trial.error:.3f} when swapped back."
        )
        if raw and not pair.own.detector.takes_training_range:
            other = "yxyx" if pair.own.spec.x_first else "xyxy"
            return [inconclusive(evidence, Declare(box_order=other), figure=figure)]
        return [fails(evidence, REORDER_OFFSETS, Cause.BOX_ORDER, figure=figure)]
    proof = f"box error {before:.3f}; {trial.error:.3f} with the reference's."
    own_scales, scales = (tuple(c.scales.reshape(-1, 4)[0].tolist()) for c in (ours, theirs))
    diagnoses: dict[Cause, tuple[str, Remedy]] = {
        Cause.ANCHORS: (f"It has other anchors: {proof}", UseAnchorsOf(pair.reference.name)),
        Cause.BOX_CODER: (
            f"Its box scales are {listed(own_scales)}, not {listed(scales)}: {proof}",
            SetBoxScales(tuple(float(f"{scale:.6g}") for scale in scales)),
        ),
    }
    return [fails(*diagnoses[cause], cause, figure=figure) for cause in causes]


def _decoded_by(
    coder: BoxCoder, reorder: Callable[[Array], Array] = np.asarray
) -> Callable[[RawOutput], Candidates]:
    def decode(own: RawOutput) -> Candidates:
        assert own.encodings is not None
        return replace(own.candidates, boxes=coder.decode(reorder(own.encodings.reshape(-1, 4))))

    return decode


def _errors_after(pair: Pair, change: Callable[[RawOutput], Candidates]) -> CandidateErrors:
    sides = ((theirs, change(ours)) for theirs, ours in pair.candidates())
    return CandidateErrors.of(sides, pair.tolerance.score_step)
