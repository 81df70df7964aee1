"""Finds the checkpoint that an export's weights came from, by their values alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdgate.base.tolerances import BATCH_NORM_ERROR, SAME_FILTER_COSINE
from ssdgate.detection.types import Array
from ssdgate.diagnosis.weights import Difference, ModelWeights, differences, likeness
from ssdgate.formats.checkpoint import Checkpoint, Variables
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import NEGLIGIBLE_WEIGHT, has_decayed, idle_layers
from ssdgate.graph.weight_similarity import SEVERAL, Layer, compare_convs, unit

_EPSILONS = (1e-3, 1e-5, 1e-4)  # of batch norm, which no checkpoint holds


@dataclass(frozen=True)
class Match:
    """One checkpoint against one export."""

    name: str
    checkpoint: Checkpoint
    convs: Sequence[ConvWeights | None]  # the checkpoint's layer for each of the export's
    layers: list[Layer]
    gaps: list[Difference]
    compared: int
    unconfirmed: list[str]  # layers whose batch norm, bias or input is none of the checkpoint's

    @property
    def differs(self) -> bool:
        return sum(layer.differs for layer in self.layers) >= SEVERAL

    @property
    def distance(self) -> tuple[bool, int, int, float]:
        angle = float(np.mean([layer.angle for layer in self.layers] or [0]))
        return self.differs, 0 if self.differs else len(self.gaps), len(self.unconfirmed), angle


def match_each(
    checkpoints: Mapping[str, Checkpoint], ours: ModelWeights
) -> tuple[list[Match], dict[str, str]]:
    """Return the match with each checkpoint, nearest first, and why any could not be read."""
    matches, damaged = [], {}
    for name, checkpoint in checkpoints.items():
        try:
            with np.errstate(all="ignore"):
                matches.append(_match(name, checkpoint, checkpoint.read(), ours))
        except (OSError, ValueError) as error:
            damaged[name] = str(error)
        matches.sort(key=lambda match: match.distance)
        matches[1:] = [replace(match, convs=(), gaps=[*match.gaps[:1]]) for match in matches[1:]]
    return matches, damaged


def _match(name: str, checkpoint: Checkpoint, variables: Variables, ours: ModelWeights) -> Match:
    # Training rounds such weights before the exporter sees them.
    ours = replace(ours, quantized=ours.quantized or variables.quantization_aware)
    found = [_counterpart(conv, variables, ours) for conv in ours.convs]
    theirs = [conv for conv in found if conv]
    rescales = ours.quantized and not ours.keeps_filters
    unrounded = ours.keeps_filters and not variables.quantization_aware
    layers = compare_convs(theirs, ours.convs, quantized=ours.quantized, unrounded=unrounded)
    gaps, compared = differences(ModelWeights(theirs, False, True), ours, scores_differ=True)
    idle, any_decayed = idle_layers(ours.convs), _has_a_decayed_layer(variables)
    unconfirmed = [
        own.name
        for own, peer in zip(ours.convs, found, strict=True)
        if (own.after and own not in idle and (not peer or (peer.bias is None and not rescales)))
        # A converter has folded a dead layer into a constant, and the checkpoint has no such layer.
        or (not (own.after or own.sees_the_image) and not any_decayed)
    ]
    return Match(name, checkpoint, found, layers, gaps, compared, unconfirmed)


def _counterpart(own: ConvWeights, variables: Variables, side: ModelWeights) -> ConvWeights | None:
    peers = [filters for filters in variables.filters if filters.shape == own.filters.shape]
    if not peers:
        return None
    # Decayed weights have no direction left by which to find their layer.
    if has_decayed(own) and _has_a_decayed_layer(variables, own.filters.shape):
        return replace(own)
    alike = [_similarity(peer, own) for peer in peers]
    least = max(alike) - SAME_FILTER_COSINE
    nearest = (peer for peer, cosine in zip(peers, alike, strict=True) if cosine > least)
    options = (option for peer in nearest for option in _foldings(peer, own, variables))
    misfit, best = min(options, key=lambda option: option[0], default=(np.inf, None))
    # A head has no batch norm, so a bias that does not fit is a real difference.
    limit = BATCH_NORM_ERROR * (1 + side.quantized)
    if best and (own.head or misfit <= limit or own.after is None):
        return best
    return replace(own, filters=peers[int(np.argmax(alike))], gain=None, bias=None)


def _has_a_decayed_layer(variables: Variables, shape: tuple[int, ...] | None = None) -> bool:
    """Return whether any layer, or one of this shape, has decayed filters or batch norm scales."""
    filters = (f for f in variables.filters if shape in (None, f.shape))
    norms = (n for n in variables.norms if shape is None or len(n.scale) == shape[0])
    gains = (norm.scale / np.sqrt(norm.variance + max(_EPSILONS)) for norm in norms)
    return any(np.abs(values).max() <= NEGLIGIBLE_WEIGHT for values in (*filters, *gains))


def _similarity(peer: Array, own: ConvWeights) -> float:
    """Return the filters' mean cosine, allowing for reversed channels or swapped x and y."""
    ways = [peer]
    if own.after is None and not peer.shape[1] % 3:
        ways.append(peer.reshape(len(peer), -1, 3)[..., ::-1].reshape(peer.shape))
    if own.head == "boxes" and not len(peer) % 4:
        ways.append(peer[np.arange(len(peer)) ^ 1])
    return max(likeness(way, own.filters) for way in ways)


def _foldings(
    peer: Array, own: ConvWeights, variables: Variables
) -> Iterator[tuple[float, ConvWeights]]:
    """Yield `peer` folded with each batch norm or bias of its width, and the error of each."""
    if own.bias is None:
        return
    count, gain = len(peer), 1 if own.gain is None else own.gain
    sizes = np.linalg.norm(own.filters.astype(float), axis=1) * np.abs(gain)
    norms, ones = np.linalg.norm(peer.astype(float), axis=1), np.ones(count)
    biases = [np.zeros(count), *(bias for bias in variables.biases if len(bias) == count)]
    options = [(ones, bias) for bias in biases]
    for norm in (norm for norm in variables.norms if len(norm.mean) == count):
        for factor in (norm.scale / np.sqrt(norm.variance + epsilon) for epsilon in _EPSILONS):
            options += [(factor, (bias - norm.mean) * factor + norm.offset) for bias in biases]
    for factor, bias in options:
        expected = norms * np.abs(factor)
        # A scalar ahead of the layer may have been folded into it.
        shapes = unit(np.stack([expected, sizes]))
        gaps = np.abs(np.sort(bias) - np.sort(own.bias) if own.head == "boxes" else bias - own.bias)
        stretched = 0 if own.head else np.linalg.norm(shapes[0] - shapes[1])
        shifted = np.median(gaps / (1 + np.abs(bias))) + 1e-3 * np.mean(np.minimum(gaps, 1))
        misfit = stretched + shifted * (own.after is not None or 1e-3)
        folded = replace(own, filters=peer, gain=factor, bias=bias)
        yield float(np.nan_to_num(misfit, nan=np.inf)), folded
