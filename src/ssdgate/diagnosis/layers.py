"""Where the error of a finished file starts, layer by layer.

A convolution's output differs between formats, since converters fold batch norm and ReLU into it.
Its input does not, so inputs are what is compared.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import KeepInFloat, Recalibrate, Remedy
from ssdgate.detection.heads import HeadTally
from ssdgate.detection.types import Array, Heads
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.diagnosis.weights import readable_reference
from ssdgate.formats.decay import idle_layers
from ssdgate.formats.detector import Precision
from ssdgate.formats.kernels import Kernel
from ssdgate.formats.pairing import pair_layers
from ssdgate.survey.runner import Runner

THE_INPUT = "the input"
_PICTURES = 4
# Rounding errors add up: a healthy 8-bit MobileNet is 21% off in its middle layers. So what counts
# is each layer's own loss, which was 3% at most there, and 13% or more when badly calibrated.
LOSSY = 0.1
_FLOAT_NOISE = 0.005
_COARSE_LOGITS = 0.5
_PER_CHANNEL = "Quantize weights per channel, or train quantization-aware."


@dataclass(frozen=True)
class LayerError:
    """Each figure is a root mean square, over that of the reference."""

    name: str
    error: float
    clipped: float  # what merely cutting the reference to this layer's range loses
    quantized: float  # and rounding it to the layer's steps as well
    left: float  # the error that remains once the reference is so treated
    reach: tuple[float, float]  # the largest magnitude in the reference, and in the file
    # The largest error of any tensor that leads to it. None if the nearest was not measured.
    before: float | None = 0.0


def layer_errors(experiment: Experiment) -> list[LayerError]:
    """Return the error after each layer, in execution order; none if no layers can be paired."""
    reference = readable_reference(experiment)
    if reference is None:
        return []
    theirs, ours = (_activations(experiment, runner) for runner in (reference, experiment.own))
    kernels = experiment.own.detector.kernels()
    # The relative error of a tensor that is all but zero means nothing.
    idle = idle_layers(kernels)
    layers: dict[str, LayerError] = {}
    # By layer: the largest error in its input or further upstream, and whether its input was read.
    upstream: dict[str, float] = {}
    # The first layers read the image, which both files are given.
    measured = {kernel.node for kernel in kernels if kernel in idle or not kernel.feeders}
    pairs = zip(kernels, pair_layers(reference.detector.kernels(), kernels), strict=True)
    for kernel, peers in pairs:
        before = max((upstream[feeder] for feeder in kernel.feeders), default=0.0)
        upstream[kernel.node], own = before, ours.get(kernel)
        options = [theirs[peer] for peer in peers if peer in theirs]
        options = [values for values in options if own is not None and values.shape == own.shape]
        if own is None or not options or kernel in idle:
            continue
        nearest = min(options, key=partial(_distance, own=own))
        span = kernel.reads.span if kernel.reads else None
        layer = _measure(kernel.after or THE_INPUT, nearest, own, span)
        known = kernel.feeders <= measured
        layers.setdefault(layer.name, replace(layer, before=before if known else None))
        upstream[kernel.node] = max(before, layer.error)
        measured.add(kernel.node)
    return list(layers.values())


def explain_layers(experiment: Experiment, layers: list[LayerError]) -> list[Judgement]:
    """Name the first layer whose error is far above that of its inputs, or the lossy layers."""
    quantized = experiment.tolerance.precision.quantized
    for layer in layers:
        if layer.before is None:
            if quantized or layer.error <= _FLOAT_NOISE:
                continue
            where = f"Its error is {layer.error:.1%} after {layer.name}, and may start earlier."
            return [fails(where, None, Cause.UNEXPLAINED)]
        jumps = layer.left > 2 * layer.before + LOSSY if quantized else layer.error > _FLOAT_NOISE
        if jumps:
            where = (
                f"Its error jumps from {layer.before:.1%} to {layer.error:.1%} after {layer.name}"
            )
            if quantized and _rounding_of_weights(experiment, layer.name) > layer.error / 2:
                evidence = f"{where}, whose small filters drown in one scale for the whole layer."
                return [fails(evidence, _PER_CHANNEL, Cause.QUANTIZATION_LOSS)]
            return [fails(f"{where}.", None, Cause.UNEXPLAINED)]
    if experiment.own.detector.precision is Precision.DYNAMIC:
        return _coarse_weights(experiment)  # it has no calibrated ranges that could be wrong
    lossy = [layer for layer in layers if layer.quantized > LOSSY and layer.reach[1] > 0]
    return [_quantization_loss(lossy)] if quantized and lossy else []


def less_rounding(precision: Precision, calibration: Recalibrate) -> Remedy | str:
    """Return how to make a file of this precision lose less."""
    if precision.calibrated:
        return calibration
    return _PER_CHANNEL if precision.quantized else "Export it in float32."


def _coarse_weights(experiment: Experiment) -> list[Judgement]:
    """Name the layer that loses most by having one scale for all of its filters, if any does."""
    names = (kernel.name for kernel in experiment.own.detector.kernels())
    losses = {name: _rounding_of_weights(experiment, name) for name in names}
    worst = max(losses, key=losses.__getitem__, default=None)
    if worst is None or losses[worst] <= LOSSY:
        return []
    evidence = (
        f"Its weights have one 8-bit scale for each whole layer, which changes the filters of "
        f"{worst} by {losses[worst]:.0%} on average."
    )
    return [fails(evidence, _PER_CHANNEL, Cause.QUANTIZATION_LOSS)]


def coarse_logits(experiment: Experiment) -> list[Judgement]:
    """The last layer, whose output no other convolution reads."""
    ranges = experiment.own.detector.head_ranges
    step = (ranges[1][1] - ranges[1][0]) / 255 if ranges else 0
    if step < _COARSE_LOGITS:
        return []

    def rounded(heads: Heads) -> Heads:
        scores = np.clip(heads.scores, 1e-7, 1 - 1e-7)
        logits = np.rint(np.log(scores / (1 - scores)) / step) * step
        return replace(heads, scores=1 / (1 + np.exp(-logits)))

    sides = ((theirs, rounded(theirs)) for theirs, _ in experiment.heads())
    error = HeadTally.of(sides, experiment.tolerance.score_step).score_error
    if error <= experiment.tolerance.scores.fine:
        return []
    evidence = (
        f"Its class logits are stored in steps of {step:.2g}. Rounding the reference's so alone "
        f"gives a score error of {error:.2f}."
    )
    heads = (kernel.name for kernel in experiment.own.detector.kernels() if kernel.head == "scores")
    return [fails(evidence, KeepInFloat(tuple(heads)), Cause.QUANTIZATION_LOSS)]


def _quantization_loss(lossy: list[LayerError]) -> Judgement:
    first = lossy[0]
    if first.clipped > first.quantized / 2:
        how = "It saturates at {1:.3g}, where the reference reaches {0:.3g}".format(*first.reach)
        fix: Remedy = Recalibrate("atypical-images")
    else:
        how = "Its 8-bit steps are too coarse for the values there"
        fix = KeepInFloat(tuple(layer.name for layer in lossy))
    others = ", ".join(f"{layer.name} ({layer.quantized:.0%})" for layer in lossy[1:3])
    evidence = f"Quantizing {first.name} alone loses {first.quantized:.0%} of its signal. {how}."
    evidence += f" The next such layers: {others}." if others else ""
    return fails(evidence, fix, Cause.QUANTIZATION_LOSS)


def _rounding_of_weights(experiment: Experiment, name: str) -> float:
    """The mean error of a layer's filters, if they all share one 8-bit scale."""
    for kernel in experiment.own.detector.kernels():
        if kernel.name == name and 1 < len(np.unique(kernel.filters)) <= 256 < kernel.filters.size:
            codes = kernel.filters * (127 / np.abs(kernel.filters.astype(float)).max())
            noise = np.sqrt(codes.shape[1] / 12)
            return float(np.mean(noise / np.maximum(np.linalg.norm(codes, axis=1), noise)))
    return 0.0


def _activations(experiment: Experiment, runner: Runner) -> dict[Kernel, Array]:
    """Return what each layer reads on a few pictures, with the channels last."""
    kernels = [kernel for kernel in runner.detector.kernels() if kernel.reads]
    tensors = [kernel.reads for kernel in kernels if kernel.reads]
    contract = experiment.corrected.get(runner, runner.contract)
    runs = [
        runner.tap(tensors, picture, contract) for picture in experiment.survey.sample[:_PICTURES]
    ]
    stacked = (np.concatenate(values) for values in zip(*runs, strict=True))
    planar = runner.worker.runtime.planar
    return {
        kernel: np.moveaxis(values, 1, -1) if planar else values
        for kernel, values in zip(kernels, stacked, strict=True)
    }


def _distance(reference: Array, own: Array) -> float:
    return float(np.linalg.norm(own - reference) / (np.linalg.norm(reference) + 1e-12))


def _measure(
    name: str, reference: Array, own: Array, span: tuple[float, float] | None
) -> LayerError:
    low, high = span or (float(own.min()), float(own.max()))
    clipped = quantized = np.clip(reference, low, high)
    if high > low:
        step = (high - low) / 255
        quantized = low + np.rint((clipped - low) / step) * step
    size = float(np.linalg.norm(reference)) + 1e-12
    return LayerError(
        name,
        error=_distance(reference, own),
        clipped=_distance(reference, clipped),
        quantized=_distance(reference, quantized),
        left=float(np.linalg.norm(own - quantized)) / size,
        reach=(float(np.abs(reference).max()), float(np.abs(own).max())),
    )
