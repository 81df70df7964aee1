"""Another checkpoint, shown on the weights themselves.

Converters fold batch norm into a convolution, reorder its filters and round them. None of that
turns a filter by more than its rounding, while training does. So each filter is compared by
direction with the nearest one in any layer of its shape, and no layers need to be paired.
"""

from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import UseWeightsOf
from ssdgate.detection.types import Array
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.formats.kernels import Kernel
from ssdgate.survey.runner import Runner

_FILTERS_PER_LAYER = 16
# A float file may hold weights that were once FP16, so a smaller turn proves nothing.
_LEAST_ROUNDING = 5e-4
_FP16_STEP = 6e-8
# Rounding gives a ratio of 1 at most, and rounding both files 1.4.
_TURNED = 2.0
_SEVERAL = 3


@dataclass(frozen=True)
class Layer:
    name: str
    turn: float  # the median filter's, in radians
    ratio: float  # and that over what rounding explains


def compare_weights(experiment: Experiment) -> list[Layer]:
    quantized = experiment.tolerance.precision.quantized
    reference = readable_reference(experiment)
    theirs = reference.detector.kernels() if reference else []
    return compare_kernels(theirs, experiment.own.detector.kernels(), quantized=quantized)


def other_weights(experiment: Experiment, layers: list[Layer]) -> list[Judgement]:
    turned = [layer for layer in layers if layer.ratio > _TURNED]
    # NNCF may rescale channels across layers. Only where no quantizer does that do the weights
    # outweigh outputs that agree.
    may_overrule = (
        experiment.subject.export.artifact.backend.keeps_filters and len(turned) >= _SEVERAL
    )
    if not turned or not (experiment.still_disagrees or may_overrule):
        return []
    worst = max(turned, key=lambda layer: layer.ratio)
    evidence = (
        f"{len(turned)} of its {len(layers)} convolutions have other weights than the "
        f"reference's. Those of {worst.name} differ by {worst.turn:.1%}, "
        f"{worst.ratio:.0f} times what rounding explains."
    )
    fix = UseWeightsOf(experiment.standard.name)
    return [fails(evidence, fix, Cause.WEIGHTS_DIFFER)]


def compare_kernels(theirs: list[Kernel], ours: list[Kernel], *, quantized: bool) -> list[Layer]:
    layers = []
    for kernel in ours:
        # A layer that the other file does not show must not be matched with its neighbours.
        peers = [other.filters for other in theirs if other.filters.shape == kernel.filters.shape]
        # Converters fold scaling and channel order into the layer that reads the image.
        if kernel.after is None or not peers:
            continue
        filters, rounding = _telling_filters(kernel.filters, quantized)
        if len(filters):
            cosines = np.abs(_unit(filters) @ _unit(np.concatenate(peers)).T).max(axis=1)
            turns = np.arccos(np.minimum(cosines, 1))
            turn, ratio = float(np.median(turns)), float(np.median(turns / rounding))
            layers.append(Layer(kernel.name, turn, ratio))
    return layers


def _unit(filters: Array) -> Array:
    wide = filters.astype(np.float64)
    return np.asarray(wide / np.maximum(np.linalg.norm(wide, axis=1, keepdims=True), 1e-300))


def _telling_filters(filters: Array, quantized: bool) -> tuple[Array, Array]:
    """A few that stand well above their rounding, and the angle by which it turns each."""
    wide = filters.astype(np.float64)
    # Not the file's own step: quantization-aware weights are rounded with one scale for the whole
    # layer, and may then be stored as floats or with a finer scale for each filter.
    step = max(np.abs(wide).max() / 127 if quantized else 0, _FP16_STEP)
    noise, norms = step * np.sqrt(wide.shape[1] / 12), np.linalg.norm(wide, axis=1)
    chosen = np.flatnonzero(norms > max(5 * noise, 1e-4 * norms.max()))[:_FILTERS_PER_LAYER]
    return wide[chosen], np.maximum(noise / norms[chosen], _LEAST_ROUNDING)


def readable_reference(experiment: Experiment) -> Runner | None:
    """A TF2 SavedModel keeps its weights in variables, so a float twin may stand in for it."""
    if experiment.reference.detector.kernels():
        return experiment.reference
    for twin in experiment.survey.subjects:
        comparison = twin.measured.comparison
        if comparison and comparison.heads_agree and not comparison.tolerance.precision.quantized:
            return twin.runner
    return None
