"""Constants that are not the reference's, though the pooled errors may not show it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, fails, passes
from ssdgate.base.remedies import SetBoxScales, UseAnchorsOf, UseWeightsOf
from ssdgate.base.tolerances import SAME_ANCHORS, SAME_SCALES
from ssdgate.base.wording import listed, named_classes
from ssdgate.detection.boxes import BoxCoder, iou
from ssdgate.detection.types import Array
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.weights import Difference, ModelWeights, differences, readable_reference
from ssdgate.evaluation.case import Case


def only_class_heads_differ(pair: Pair) -> bool:
    """Swapping the classes of red and blue things looks just like swapping those channels."""
    compared = _compare(pair)
    return bool(compared and compared[1] and all(d.conv.head == "scores" for d in compared[1]))


def _compare(pair: Pair) -> tuple[Case, list[Difference], int] | None:
    readable = readable_reference(pair)
    cases = (s for s in pair.case.same_network if readable and s.subject is readable)
    if (reference_case := next(cases, None)) is None or reference_case is pair.case:
        return None
    exports = reference_case.export, pair.case.export
    unfolded = all(e.detector.takes_training_range or e.detector.input.own_scaling for e in exports)
    same_input = unfolded and exports[0].spec.channels.value == exports[1].spec.channels.value
    return reference_case, *differences(
        weights_of(reference_case),
        weights_of(pair.case),
        same_input=same_input,
        scores_differ=not pair.comparison.scores_agree,
    )


def other_filters(pair: Pair) -> Judgement | None:
    """None if the weights of either file cannot be read."""
    if (result := _compare(pair)) is None:
        return None
    reference_case, found, compared = result
    if not found:
        claim = f"{compared} convolutions have the reference's filters and biases, within rounding."
        return passes(claim) if compared else None
    judgement = other_constants(found, compared, "the reference's", reference_case.name)
    return replace(judgement, message=judgement.message + _classes_in(found, pair))


def other_constants(found: Sequence[Difference], compared: int, whose: str, file: str) -> Judgement:
    worst = max(found, key=lambda difference: difference.excess)
    layers = len({difference.conv.name for difference in found})
    evidence = (
        f"{layers} of its {compared} convolutions have other constants than {whose}. In "
        f"{worst.conv.name}, {len(worst.channels)} of {len(worst.conv.filters)} {worst.what} "
        f"differ, by up to {worst.excess:.3g} times what rounding explains."
    )
    figure = Figure("gap between constants, over their rounding", worst.excess, 1)
    return fails(evidence, UseWeightsOf(file), Cause.WEIGHTS_DIFFER, figure=figure)


def anchor_rounding(anchors: Array, *, quantized: bool) -> Array:
    rounding = SAME_ANCHORS * np.maximum(np.abs(anchors), 1)
    return np.asarray(rounding + quantized * (anchors.max() - min(anchors.min(), 0)) / 255)


def weights_of(case: Case) -> ModelWeights:
    detector, model = case.export.detector, case.export.model
    keeps_filters = detector.keeps_filters or model.source_rank is not None
    return ModelWeights(detector.convs(), detector.precision.quantized, keeps_filters)


def _classes_in(found: Sequence[Difference], pair: Pair) -> str:
    """A head's channels go anchor by anchor, with the classes in order within each."""
    raw = next((own for _, own in pair.candidates()), None)
    if raw is None or any(
        d.conv.head != "scores" or len(d.conv.filters) % raw.columns for d in found
    ):
        return ""
    background = raw.columns - raw.candidates.scores.shape[1]
    classes = {int(n) % raw.columns - background for d in found for n in d.channels} - {-1}
    if not 0 < len(classes) < raw.candidates.scores.shape[1]:
        return ""
    return f" They are those of {named_classes(sorted(classes), pair.case.class_names)}."


def other_decoding(pair: Pair) -> list[Judgement]:
    """Anchors and box scales. Empty if either file does not give them."""
    theirs, ours = (
        r.own_decoder.coder if r.own_decoder else None for r in (pair.reference, pair.own)
    )
    if theirs is None or ours is None or theirs.anchors.shape != ours.anchors.shape:
        return []
    rounding = anchor_rounding(theirs.anchors, quantized=pair.tolerance.precision.quantized)
    gaps = np.abs(ours.anchors - theirs.anchors)
    moved = (gaps > rounding).any(axis=1)
    rescaled = np.broadcast_to(np.abs(ours.scales / theirs.scales - 1) > SAME_SCALES, gaps.shape)
    found = []
    if moved.any() and _fits_better(pair, ours, theirs, moved):
        evidence = (
            f"{moved.sum()} of its {len(moved)} anchors are not the reference's, by up to "
            f"{gaps.max():.2f} of the frame; with the reference's, their boxes agree better."
        )
        figure = Figure("largest gap between anchors", gaps.max(), rounding.flat[gaps.argmax()])
        found.append(
            fails(evidence, UseAnchorsOf(pair.reference.name), Cause.ANCHORS, figure=figure)
        )
    if (rows := np.flatnonzero(rescaled.any(axis=1))).size and _fits_better(
        pair, ours, theirs, rows
    ):
        row = rows[0]
        used, right = (
            tuple(np.broadcast_to(c.scales, gaps.shape)[row].tolist()) for c in (ours, theirs)
        )
        evidence = (
            f"Its box scales are {listed(used)}, not {listed(right)}; with the reference's, its "
            "boxes agree better."
        )
        fix = SetBoxScales(tuple(float(f"{scale:.6g}") for scale in right))
        found.append(fails(evidence, fix, Cause.BOX_CODER))
    return found or [passes("Its anchors and box scales decode as the reference's do.")]


def _fits_better(pair: Pair, ours: BoxCoder, theirs: BoxCoder, anchors: Array) -> bool:
    """Other constants are no fault if a converter made up for them in the weights."""
    errors = np.zeros(2)
    for expected, own in pair.candidates():
        if own.encodings is not None and expected.boxes.shape == theirs.anchors.shape:
            for n, coder in enumerate((ours, theirs)):
                boxes = coder.decode(own.encodings.reshape(-1, 4))
                errors[n] += (1 - iou(boxes[anchors], expected.boxes[anchors])).sum()
    return bool(errors[1] < errors[0])
