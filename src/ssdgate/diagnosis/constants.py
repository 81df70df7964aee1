"""Compares weights, anchors and box scales with the reference's, even where outputs agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssdgate.base.findings import Cause, Figure, Judgement, fails, passes
from ssdgate.base.remedies import SetBoxScales, UseAnchorsOf, UseWeightsOf
from ssdgate.base.tolerances import SAME_ANCHORS, SAME_SCALES
from ssdgate.base.wording import is_or_are, listed, named_classes, plural
from ssdgate.detection.boxes import BoxCoder, iou
from ssdgate.detection.types import Array
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.weights import Difference, ModelWeights, differences, readable_reference
from ssdgate.evaluation.case import Case
from ssdgate.graph.decay import cut_off_layers
from ssdgate.graph.weight_similarity import SEVERAL, Layer


def only_class_heads_differ(pair: Pair, layers: Sequence[Layer]) -> bool:
    """Return whether only the class heads differ, which can look like swapped channels."""
    # `_compare` excuses whole hidden layers that differ, since a converter may rewrite them.
    if sum(layer.differs and layer.head != "scores" for layer in layers) >= SEVERAL:
        return False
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
    sides, differ = map(weights_of, (reference_case, pair.case)), not pair.comparison.scores_agree
    return reference_case, *differences(*sides, same_input=same_input, scores_differ=differ)


def other_filters(pair: Pair) -> Judgement | None:
    """Judge its filters and biases. Return None if either file's cannot be read."""
    if (result := _compare(pair)) is None:
        return None
    reference_case, found, compared = result
    if not found:
        if cut_off := _cut_off_from_the_image(pair, reference_case):
            return cut_off
        claim = f"It has the reference's weights in {plural(compared, 'layer')}, within rounding."
        return passes(claim) if compared else None
    judgement = other_constants(found, compared, "the reference's", reference_case.name)
    return replace(judgement, message=judgement.message + _classes_in(found, pair))


def _cut_off_from_the_image(pair: Pair, reference: Case) -> Judgement | None:
    """Name a layer that reads a constant where the reference's does not, if the scores differ."""
    if pair.comparison.scores_agree:
        return None
    layers = cut_off_layers(reference.export.detector.convs(), pair.case.export.detector.convs())
    if not layers:
        return None
    evidence = (
        f"Its layer {layers[-1].name} reads a constant, but the reference's depends on the image. "
        "Converters replace a layer whose weights are all zero with such a constant."
    )
    return fails(evidence, UseWeightsOf(reference.name), Cause.WEIGHTS_DIFFER)


def other_constants(found: Sequence[Difference], compared: int, whose: str, file: str) -> Judgement:
    worst = max(found, key=lambda difference: difference.excess)
    layers = len({difference.conv.name for difference in found})
    evidence = (
        f"It has other constants than {whose} in {layers} of {plural(compared, 'convolution')}. In "
        f"{worst.conv.name}, the {worst.what} differ in {len(worst.channels)} of "
        f"{plural(len(worst.conv.filters), 'channel')}, by up to {worst.excess:.3g} times what "
        "rounding explains."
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
    """Return a sentence that names the classes whose filters differ, if only some do."""
    raw = next((own for _, own in pair.candidates()), None)
    if raw is None or any(d.conv.head != "scores" for d in found):
        return ""
    if any(len(d.conv.filters) % raw.columns for d in found):
        return ""
    background = raw.columns - raw.candidates.scores.shape[1]
    classes = {int(n) % raw.columns - background for d in found for n in d.channels} - {-1}
    if not 0 < len(classes) < raw.candidates.scores.shape[1]:
        return ""
    return f" They are those of {named_classes(sorted(classes), pair.case.class_names)}."


def other_decoding(pair: Pair) -> list[Judgement]:
    """Judge its anchors and box scales, if both files have them."""
    theirs, ours = pair.coders
    if theirs is None or ours is None or theirs.anchors.shape != ours.anchors.shape:
        return []
    rounding = anchor_rounding(theirs.anchors, quantized=pair.tolerance.precision.quantized)
    gaps = np.abs(ours.anchors - theirs.anchors)
    moved = (gaps > rounding).any(axis=1)
    rescaled = np.broadcast_to(np.abs(ours.scales / theirs.scales - 1) > SAME_SCALES, gaps.shape)
    found = []
    if moved.any() and _fits_better(pair, ours, theirs, moved):
        evidence = (
            f"{moved.sum()} of its {len(moved)} anchors {is_or_are(moved.sum())} not the "
            f"reference's, by up to {gaps.max():.2f} of the frame; with those, boxes agree better."
        )
        figure = Figure("largest gap between anchors", gaps.max(), rounding.flat[gaps.argmax()])
        fix = UseAnchorsOf(pair.reference.name)
        found.append(fails(evidence, fix, Cause.ANCHORS, figure=figure))
    rows = np.flatnonzero(rescaled.any(axis=1))
    if rows.size and _fits_better(pair, ours, theirs, rows):
        scales = (np.broadcast_to(coder.scales, gaps.shape)[rows[0]] for coder in (ours, theirs))
        used, right = (tuple(row.tolist()) for row in scales)
        evidence = (
            f"Its box scales are {listed(used)}, not {listed(right)}; with the reference's, its "
            "boxes agree better."
        )
        rounded = tuple(float(f"{scale:.6g}") for scale in right)
        found.append(fails(evidence, SetBoxScales(rounded), Cause.BOX_CODER))
    return found or [passes("Its anchors and box scales decode as the reference's do.")]


def _fits_better(pair: Pair, ours: BoxCoder, theirs: BoxCoder, anchors: Array) -> bool:
    """Return whether the reference's coder fits better. A converter may have compensated."""
    errors = np.zeros(2)
    for expected, own in pair.candidates():
        if own.encodings is not None and expected.boxes.shape == theirs.anchors.shape:
            for n, coder in enumerate((ours, theirs)):
                boxes = coder.decode(own.encodings.reshape(-1, 4))
                errors[n] += (1 - iou(boxes[anchors], expected.boxes[anchors])).sum()
    return bool(errors[1] < errors[0])
