"""Decides whether the convolutions of two files come from the same checkpoint.

Converters fold batch norm into a convolution, reorder its filters and round them. None of that
changes a filter's direction by more than rounding explains, but training does. So each filter is
compared by angle with the nearest filter of the corresponding layer in the other file.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import idle_layers, negligible_weight
from ssdgate.graph.pairing import pair_layers

SEVERAL = 3  # this many differing layers count as other weights, even if the outputs agree
_FILTERS_PER_LAYER = 16
# A float file may hold weights that were once FP16, so a smaller angle proves nothing.
_MIN_ROUNDING = 5e-4
# Rounding gives a ratio of 1 at most, and rounding both files 1.4.
_MAX_RATIO = 2.0
# If a long filter's exact quantization step is known, rounding gives 1 within a few per cent.
_MAX_RATIO_WITH_KNOWN_STEP, _MANY_WEIGHTS = 1.2, 32
_DISTINCT_WEIGHTS = 24  # among so many 8-bit values, two are almost always one step apart


@dataclass(frozen=True)
class Layer:
    name: str
    angle: float  # the median over the filters, in radians
    ratio: float  # of that angle to the angle that rounding explains
    limit: float = _MAX_RATIO
    head: str | None = None  # as in `ConvWeights`

    @property
    def differs(self) -> bool:
        return self.ratio > self.limit


def compare_convs(
    theirs: Sequence[ConvWeights],
    ours: Sequence[ConvWeights],
    *,
    quantized: bool,
    unrounded: bool = False,
) -> list[Layer]:
    """Return the angle between the filters of each of our layers and theirs.

    `unrounded` says that theirs are exactly the floats from which ours should have been quantized.
    """
    layers, exact_steps = [], quantized and unrounded and _rounded_once(ours)
    idle = idle_layers(theirs) | idle_layers(ours)
    levels = min(map(_levels, (theirs, ours))) if quantized else math.inf
    for conv, others in zip(ours, pair_layers(theirs, ours), strict=True):
        # Converters fold scaling and channel order into the layer that reads the image.
        if conv.after is None or conv in idle or idle.issuperset(others):
            continue
        peers = [other.filters for other in others]
        own_steps = exact_steps and _as_integers(conv.filters) is not None
        negligible = max(map(negligible_weight, (conv, *others)))
        filters, rounding = _comparable_filters(conv, negligible, levels, own_steps)
        if len(filters):
            cosines = np.abs(unit(filters) @ unit(np.concatenate(peers)).T).max(axis=1)
            angles = np.arccos(np.minimum(cosines, 1))
            angle, ratio = float(np.median(angles)), float(np.median(angles / rounding))
            tight = own_steps and len(filters) == _FILTERS_PER_LAYER
            limit = _MAX_RATIO_WITH_KNOWN_STEP if tight else _MAX_RATIO
            layers.append(Layer(conv.name, angle, ratio, limit, conv.head))
    return layers


def unit(filters: Array) -> Array:
    wide = filters.astype(np.float64)
    return np.asarray(wide / np.maximum(np.linalg.norm(wide, axis=1, keepdims=True), 1e-300))


def _levels(convs: Sequence[ConvWeights]) -> int:
    """Return the number of steps from 0 to a layer's largest weight, if it is quantized.

    That is 127, or 63 in a file that has 7-bit weights so that sums cannot overflow, as with ONNX
    Runtime's `reduce_range`. The smallest gap between many weights of one filter is their step.
    """
    counts = []
    for conv in convs:
        values = np.unique(conv.filters[np.abs(conv.filters).max(axis=1).argmax()].astype(float))
        if len(values) >= _DISTINCT_WEIGHTS:
            counts.append(np.abs(values).max() / np.diff(values).min())
    rounded = [count for count in counts if count < 256]  # the other layers are in float
    return 63 if rounded and np.median(rounded) < 120 else 127


def _comparable_filters(
    conv: ConvWeights, negligible: float, levels: float, own_steps: bool
) -> tuple[Array, Array]:
    """Return a few filters that are large enough to compare, and their angles due to rounding."""
    wide = conv.filters.astype(np.float64)
    gain = 1.0 if conv.gain is None else np.maximum(np.abs(conv.gain), 1e-30)
    largest, norms = np.abs(wide).max(axis=1), np.linalg.norm(wide, axis=1)
    # Not always the file's own step: quantization-aware weights are rounded with one scale for the
    # whole layer, and may then be stored as floats or with a finer scale for each filter.
    reach = largest if own_steps else np.full_like(largest, largest.max())
    noise = np.maximum(reach / levels, negligible / gain) * np.sqrt(wide.shape[1] / 12)
    comparable = norms > np.maximum(5 * noise, (1e-2 if own_steps else 1e-4) * norms.max())
    chosen = np.flatnonzero(comparable)[:_FILTERS_PER_LAYER]
    return wide[chosen], np.maximum(noise[chosen] / norms[chosen], _MIN_ROUNDING)


def _as_integers(filters: Array) -> Array | None:
    """Return the non-negligible filters as integers, if they are long and per-channel 8-bit."""
    largest = np.abs(filters).max(axis=1, keepdims=True)
    live = largest[:, 0] > max(1e-2 * largest.max(), 1e-6)
    codes = filters[live] * (127 / largest[live])
    whole = live.any() and np.abs(codes - np.rint(codes)).max() < 0.01
    return np.asarray(np.rint(codes)) if whole and filters.shape[1] >= _MANY_WEIGHTS else None


def _rounded_once(convs: Sequence[ConvWeights]) -> bool:
    """Return whether the weights were quantized per channel directly from floats.

    Weights that were first rounded with one scale per layer leave gaps between the integer values
    of small filters.
    """
    neighbours = []
    for filters in (conv.filters for conv in convs if _as_integers(conv.filters) is not None):
        largest = np.abs(filters).max(axis=1)
        for row in filters[(largest < 0.2 * largest.max()) & (largest > 1e-2 * largest.max())][:4]:
            codes = np.unique(np.rint(row * (127 / np.abs(row).max())))
            neighbours.append(np.diff(codes).min(initial=2) == 1)
    return len(neighbours) >= 4 and bool(np.mean(neighbours) > 0.8)
