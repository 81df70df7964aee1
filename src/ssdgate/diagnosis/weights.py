"""Compares each filter and bias with the reference's, allowing for rounding. Nothing is run.

This finds faults that the overall error hides, such as in a class that no image shows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import UseWeightsOf
from ssdgate.base.tolerances import (
    BIAS_ERROR,
    CORRECTED_BIAS_ERROR,
    FP16_WEIGHT_ERROR,
    RELATIVE_BIAS_ERROR,
    REWRITTEN_LAYER,
    SAME_LAYER_GAIN,
    WEIGHT_STEPS,
)
from ssdgate.base.wording import plural
from ssdgate.detection.types import Array
from ssdgate.diagnosis.pair import Pair
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import filter_sizes, idle_layers, negligible_weight
from ssdgate.graph.pairing import pair_layers
from ssdgate.graph.weight_similarity import SEVERAL, Layer, compare_convs, unit
from ssdgate.subjects.model import ModelSubject


@dataclass(frozen=True)
class ModelWeights:
    convs: Sequence[ConvWeights]
    quantized: bool
    keeps_filters: bool  # nothing between training and this file reorders or rescales filters


@dataclass(frozen=True)
class Difference:
    conv: ConvWeights
    what: str  # "filters" or "biases"
    channels: Array
    excess: float  # the largest gap, over what rounding explains


def differences(
    theirs: ModelWeights,
    ours: ModelWeights,
    *,
    same_input: bool = False,
    scores_differ: bool = False,
) -> tuple[list[Difference], int]:
    """Return the differences that can change an output, and how many layers were compared.

    With `same_input`, the first layers of both files get the same range of pixel values.
    """
    found, compared = [], 0
    strict = theirs.keeps_filters and ours.keeps_filters
    quantized = theirs.quantized or ours.quantized
    # These quantizers may move any other layer's constants.
    only_scores = any(side.quantized and not side.keeps_filters for side in (theirs, ours))
    idle = idle_layers(theirs.convs) | idle_layers(ours.convs)
    pairs = [*zip(ours.convs, pair_layers(theirs.convs, ours.convs), strict=True)]
    swapped = _has_other_box_order([pair for pair in pairs if pair[0] not in idle])
    for conv, peers in pairs:
        # Converters fold scaling and channel order into the layer that reads the image.
        folded = conv.after is None and not (same_input and strict)
        if folded or (only_scores and conv.head != "scores"):
            continue
        if not peers or (conv in idle and idle.intersection(peers)):
            continue
        compared += 1
        if conv.head == "boxes" and swapped:
            peers = [*map(_with_x_and_y_swapped, peers)]
        # Where the graph leaves a choice, a difference counts only if no choice removes it.
        each = ([*_compare(peer, conv, theirs, ours, only_scores)] for peer in peers)
        best = min(each, key=lambda gaps: [(g.what == "filters", len(g.channels)) for g in gaps])
        # A whole layer can differ because a converter rewrote it. In float the outputs tell.
        whole_counts = strict and (quantized or bool(conv.head))
        whole_counts = whole_counts or (scores_differ and conv.head == "scores")
        for gap in best:
            few = len(gap.channels) < REWRITTEN_LAYER * len(conv.filters)
            rewritable = conv.after is None or (not conv.head and gap.what == "biases")
            # In 8 bits, noise hides a feature map whose biases suppress every score.
            silenced = conv.head == "scores" and gap.what == "biases" and quantized
            if few or (whole_counts and not rewritable) or silenced:
                found.append(gap)
    return found, compared


def likeness(theirs: Array, ours: Array) -> float:
    """Return the mean cosine between the filters of two layers, row by row."""
    return float(np.mean(np.abs((unit(theirs) * unit(ours)).sum(axis=1))))


def _compare(
    peer: ConvWeights, own: ConvWeights, theirs: ModelWeights, ours: ModelWeights, corrected: bool
) -> Iterator[Difference]:
    expected, found = peer.filters.astype(float), own.filters.astype(float)
    # A batch norm that was not folded is itself rounded to 8 bits.
    coarse = any(
        s.quantized and k.gain is not None and (k.gain != 1).any()
        for k, s in ((peer, theirs), (own, ours))
    )
    factors = _factors(replace(peer, gain=None) if coarse else peer, own)[:, None]
    rounding = _rounding(found, ours) + np.abs(factors) * _rounding(expected, theirs)
    negligible = max(negligible_weight(peer), negligible_weight(own))
    excess = (np.abs(found - factors * expected) / (rounding + negligible)).max(axis=1)
    dead = filter_sizes(own) <= negligible
    excess[dead & (filter_sizes(peer) <= negligible)] = 0
    if (wrong := np.flatnonzero(excess > 1)).size:
        yield Difference(own, "filters", wrong, float(excess.max()))
    elif peer.bias is not None and own.bias is not None:
        absolute = CORRECTED_BIAS_ERROR if corrected else BIAS_ERROR
        allowed = absolute + RELATIVE_BIAS_ERROR * np.abs(peer.bias)
        allowed = allowed + coarse * WEIGHT_STEPS * np.abs(peer.bias).max() / 127
        if own.reads and own.reads.quantization:  # its step is the input's times the weights'
            allowed = allowed + own.reads.quantization[0] * np.abs(found).max() / 127
        excess = np.abs(own.bias - peer.bias) / allowed
        # A dead filter's scale is so small that its bias does not fit 32 bits.
        excess[dead | (np.abs(found).max(axis=1) < 1e-4 * np.abs(found).max())] = 0
        if (wrong := np.flatnonzero(excess > 1)).size:
            yield Difference(own, "biases", wrong, float(excess.max()))


def _has_other_box_order(pairs: Sequence[tuple[ConvWeights, Sequence[ConvWeights]]]) -> bool:
    """Return whether our box heads, taken together, have x where theirs have y.

    PyTorch and Model Optimizer put x first, and decode the offsets accordingly.
    """

    def gain(own: ConvWeights, peer: ConvWeights) -> float:
        swapped = _with_x_and_y_swapped(peer)
        return likeness(swapped.filters, own.filters) - likeness(peer.filters, own.filters)

    return sum(gain(own, p) for own, peers in pairs if own.head == "boxes" for p in peers) > 0


def _with_x_and_y_swapped(peer: ConvWeights) -> ConvWeights:
    if len(peer.filters) % 4:
        return peer
    order = np.arange(len(peer.filters)) ^ 1
    gain, bias = (None if part is None else part[order] for part in (peer.gain, peer.bias))
    return replace(peer, filters=peer.filters[order], gain=gain, bias=bias)


def _factors(peer: ConvWeights, own: ConvWeights) -> Array:
    """Return the factor that turns each of the reference's filters into the export's."""
    expected, found = peer.filters.astype(float), own.filters.astype(float)
    fitted = (expected * found).sum(axis=1) / np.maximum((expected**2).sum(axis=1), 1e-300)
    if peer.gain is None or own.gain is None or not own.gain.all():
        return np.asarray(fitted)
    factors, sizes = peer.gain / own.gain, np.abs(found).max(axis=1)
    # A scalar ahead of the layer may have been folded into it.
    live = filter_sizes(own) > negligible_weight(own)
    reliable = live & (sizes >= np.median(sizes[live] if live.any() else sizes)) & (factors != 0)
    shared = np.median(fitted[reliable] / factors[reliable]) if reliable.any() else 1.0
    # Rounding can enlarge most filters, if they are about one step in size. The rest then differ.
    gaps = [np.linalg.norm(found - (by * factors)[:, None] * expected) for by in (shared, 1)]
    folded = shared > 0 and abs(shared - 1) > SAME_LAYER_GAIN and gaps[0] < gaps[1]
    return np.asarray(factors * (shared if folded else 1.0))


def _rounding(filters: Array, side: ModelWeights) -> Array:
    """Return the error that rounding explains, as if the whole layer shared one scale."""
    largest = np.abs(filters).max(axis=1, keepdims=True)
    levels = 127 if side.keeps_filters else 63
    step = WEIGHT_STEPS * largest.max() / levels if side.quantized else 0
    return np.asarray(step + FP16_WEIGHT_ERROR * largest)


def compare_weights(pair: Pair) -> list[Layer]:
    if (reference := readable_reference(pair)) is None:
        return []
    return compare_convs(
        reference.detector.convs(),
        pair.own.detector.convs(),
        quantized=pair.tolerance.precision.quantized,
        unrounded=not reference.detector.precision.quantized and pair.own.detector.keeps_filters,
    )


def other_weights(pair: Pair, layers: list[Layer], *, differs: bool = False) -> list[Judgement]:
    differing = sum(layer.differs for layer in layers)
    # NNCF may rescale channels across layers. Without such a quantizer, differing weights are a
    # fault even if the outputs agree.
    may_overrule = pair.own.detector.keeps_filters and differing >= SEVERAL
    if not differing or not (differs or pair.still_disagrees or may_overrule):
        return []
    fix = UseWeightsOf(pair.reference.name)
    return [fails(describe_differing_layers(layers, "the reference's"), fix, Cause.WEIGHTS_DIFFER)]


def describe_differing_layers(layers: list[Layer], whose: str) -> str:
    differs = [layer for layer in layers if layer.differs]
    worst = max(differs, key=lambda layer: layer.ratio)
    return (
        f"It has other weights than {whose} in {len(differs)} of "
        f"{plural(len(layers), 'convolution')}. Those of {worst.name} differ by {worst.angle:.1%}, "
        f"{worst.ratio:.1f} times what rounding explains."
    )


def readable_reference(pair: Pair) -> ModelSubject | None:
    """Return the reference, or if its weights are unreadable, a float export that agrees."""
    if pair.reference.detector.convs():
        return pair.reference
    for other in pair.case.same_network:
        comparison = other.measured.comparison
        if comparison and comparison.heads_agree and not comparison.tolerance.precision.quantized:
            return other.subject
    return None
