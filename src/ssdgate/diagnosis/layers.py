"""Where the error of a finished file starts, layer by layer.

A convolution's output differs between formats, since converters fold batch norm and ReLU into it.
Its input does not, so inputs are what is compared.
"""

from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.diagnosis.weights import compare_kernels, readable_reference
from ssdgate.findings import Cause
from ssdgate.formats.kernels import Kernel
from ssdgate.survey.runner import Runner

_PICTURES = 4
_NOTICEABLE = {True: 0.1, False: 0.002}  # by whether the pair is quantized
# Of the error at a layer, the share that quantizing it must account for.
_EXPLAINED = 0.5


@dataclass(frozen=True)
class LayerError:
    name: str
    error: float  # root mean square, over the reference's
    clipped: float  # what is left of that if the reference is merely cut to the file's range
    rounded: float  # and if it is rounded to the file's steps as well
    reach: tuple[float, float]  # the largest magnitude in the reference, and in the file


def layer_errors(pair: Pair) -> list[LayerError]:
    """In the order of the file's convolutions; empty if the two cannot be paired."""
    reference = readable_reference(pair)
    if reference is None:
        return []
    theirs, ours = (_activations(pair, runner) for runner in (reference, pair.own))
    layers: dict[str, LayerError] = {}
    for kernel, own in ours:
        peers = [
            values
            for other, values in theirs
            if other.filters.shape == kernel.filters.shape and values.shape == own.shape
        ]
        if peers and (name := kernel.after or "the input") not in layers:
            nearest = min(peers, key=lambda values: _distance(values, own))
            layers[name] = _measure(name, nearest, own)
    return list(layers.values())


def explain_layers(pair: Pair, layers: list[LayerError]) -> list[Diagnosis]:
    quantized = pair.comparison.tolerance.precision.quantized
    worst = max((layer.error for layer in layers), default=0.0)
    bar = max(_NOTICEABLE[quantized], worst / 3 if quantized else 0)
    first = next((layer for layer in layers if layer.error > bar), None)
    if first is None:
        return []
    before = layers[: layers.index(first)]
    earlier = max((layer.error for layer in before), default=0.0)
    later = [layer.name for layer in layers[len(before) + 1 :] if layer.error > bar][:2]
    where = f"Its error reaches {first.error:.1%} after {first.name}"
    where += f", from {earlier:.1%} ahead of it" if before else ""
    where += f", and goes on in {' and '.join(later)}" if later else ""
    # An error that starts at the input is a matter of feeding.
    if quantized and before and (loss := _quantization_loss(pair, first, earlier)):
        return [Diagnosis(Cause.QUANTIZATION_LOSS, f"{where}: {loss[0]}.", loss[1])]
    return [Diagnosis(Cause.UNEXPLAINED, f"{where}.", "")]


def _quantization_loss(pair: Pair, layer: LayerError, earlier: float) -> tuple[str, str] | None:
    enough = _EXPLAINED * (layer.error - earlier)
    # A dead layer has a narrow range too, whatever killed it; a saturated one follows the rest.
    if layer.clipped >= enough and _hits_its_limit(pair, layer):
        return (
            "that layer saturates at {1:.3g}, where the reference reaches {0:.3g}".format(
                *layer.reach
            ),
            "Calibrate on 100 or more images like those it will see, with the objects in them.",
        )
    if layer.rounded - layer.clipped >= enough:
        return (
            "its 8-bit steps are too coarse for the values there",
            "Calibrate without outliers, train quantization-aware, or leave that layer in float.",
        )
    reference = readable_reference(pair)
    assert reference
    kernels = compare_kernels(
        reference.detector.kernels(), pair.own.detector.kernels(), quantized=True
    )
    if any(kernel.name == layer.name and kernel.lost_to_rounding >= enough for kernel in kernels):
        return (
            "rounding its weights loses that much",
            "Quantize weights per channel (the default since TensorFlow 2), or train "
            "quantization-aware.",
        )
    return None


def _hits_its_limit(pair: Pair, layer: LayerError) -> bool:
    taps = (k.reads for k in pair.own.detector.kernels() if k.after == layer.name and k.reads)
    span = next(taps).span
    return layer.reach[1] > 0 and (
        span is None or layer.reach[1] >= 0.98 * min(map(abs, filter(None, span)))
    )


def _activations(pair: Pair, runner: Runner) -> list[tuple[Kernel, Array]]:
    kernels = [kernel for kernel in runner.detector.kernels() if kernel.reads]
    tensors = [kernel.reads for kernel in kernels if kernel.reads]
    contract = pair.corrected.get(runner, runner.contract)
    runs = [runner.tap(tensors, picture, contract) for picture in pair.survey.sample[:_PICTURES]]
    stacked = (np.concatenate(values) for values in zip(*runs, strict=True))
    planar = runner.detector.runtime == "openvino"
    return [
        (kernel, np.moveaxis(values, 1, -1) if planar else values)
        for kernel, values in zip(kernels, stacked, strict=True)
    ]


def _distance(reference: Array, own: Array) -> float:
    return float(np.linalg.norm(own - reference) / (np.linalg.norm(reference) + 1e-12))


def _measure(name: str, reference: Array, own: Array) -> LayerError:
    low, high = float(own.min()), float(own.max())
    clipped = np.clip(reference, low, high)
    step = float(np.diff(np.unique(own)).min(initial=np.inf))
    rounded = low + np.rint((clipped - low) / step) * step if np.isfinite(step) else clipped
    return LayerError(
        name,
        error=_distance(reference, own),
        clipped=_distance(reference, clipped),
        rounded=_distance(reference, rounded),
        reach=(float(np.abs(reference).max()), max(-low, high)),
    )
