"""Another checkpoint, shown on the weights themselves.

Converters fold batch norm into a convolution, reorder its filters and round them. None of that
turns a filter by more than its rounding, while training does. So each filter is compared by
direction with the nearest one of its length in the other file, and no layer needs to be paired.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.findings import Cause
from ssdgate.formats.kernels import Kernel

_FILTERS_PER_LAYER = 16
# A float file may hold weights that were once FP16, so a smaller turn proves nothing.
_LEAST_ROUNDING = 5e-4
# Rounding gives a ratio of 1, give or take a tenth over a layer.
_TURNED = 2.0
_SEVERAL = 3


@dataclass(frozen=True)
class Layer:
    name: str
    turn: float  # the median filter's, in radians
    ratio: float  # and that over what rounding explains


def other_weights(pair: Pair) -> list[Diagnosis]:
    layers = compare_kernels(_reference_kernels(pair), pair.own.detector.kernels())
    turned = [layer for layer in layers if layer.ratio > _TURNED]
    # NNCF may rescale channels across layers. Only TFLite is known to leave them, so only there
    # do the weights outweigh outputs that agree.
    may_overrule = pair.own.detector.runtime == "tflite" and len(turned) >= _SEVERAL
    if not turned or not (pair.disagrees or may_overrule):
        return []
    worst = max(turned, key=lambda layer: layer.ratio)
    evidence = (
        f"{len(turned)} of its {len(layers)} convolutions have other weights than the "
        f"reference's. Those of {worst.name} differ by {worst.turn:.1%}, "
        f"{worst.ratio:.0f} times what rounding explains."
    )
    fix = (
        "Export every format from one checkpoint: give each exporter the same "
        "--trained_checkpoint_prefix (TF2: --trained_checkpoint_dir)."
    )
    return [Diagnosis(Cause.WEIGHTS_DIFFER, evidence, fix)]


def compare_kernels(theirs: list[Kernel], ours: list[Kernel]) -> list[Layer]:
    pools: dict[int, list[Kernel]] = defaultdict(list)
    for kernel in theirs:
        pools[kernel.filters.shape[1]].append(kernel)
    known = {
        length: [np.concatenate(part) for part in zip(*map(_directions, pool), strict=True)]
        for length, pool in pools.items()
    }
    layers = []
    for kernel in ours:
        # Converters fold scaling and channel order into the layer that reads the image.
        if kernel.reads_image or kernel.filters.shape[1] not in known:
            continue
        # A layer that the other file does not show must not be matched with its neighbours.
        if not any(other.filters.shape == kernel.filters.shape for other in theirs):
            continue
        directions, rounding = (part[:_FILTERS_PER_LAYER] for part in _directions(kernel))
        pool, pool_rounding = known[kernel.filters.shape[1]]
        if len(directions) and len(pool):
            cosines = np.abs(directions @ pool.T)
            turns = np.arccos(np.minimum(cosines.max(axis=1), 1))
            ratios = turns / np.hypot(rounding, pool_rounding[cosines.argmax(axis=1)])
            layers.append(Layer(kernel.name, float(np.median(turns)), float(np.median(ratios))))
    return layers


def _directions(kernel: Kernel) -> tuple[Array, Array]:
    """Unit filters, and the angle by which rounding turns each. Dead filters are left out."""
    filters = kernel.filters.astype(np.float64)
    norms = np.linalg.norm(filters, axis=1)
    noise = kernel.step * np.sqrt(filters.shape[1] / 12)
    alive = norms > max(5 * noise, 1e-4 * norms.max())
    rounding = np.maximum(noise / norms[alive], _LEAST_ROUNDING)
    return filters[alive] / norms[alive, None], rounding


def _reference_kernels(pair: Pair) -> list[Kernel]:
    """A TF2 SavedModel keeps its weights in variables, so a float twin may stand in for it."""
    if kernels := pair.reference.detector.kernels():
        return kernels
    for twin in pair.survey.observed:
        exact = twin.comparison and not twin.comparison.tolerance.precision.quantized
        if twin.runner and twin.comparison and exact and twin.comparison.heads_agree:
            return twin.runner.detector.kernels()
    return []
