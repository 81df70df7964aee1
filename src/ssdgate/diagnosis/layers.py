"""Where the error of a finished file starts, layer by layer.

A convolution's output differs between formats, since converters fold batch norm and ReLU into it.
Its input does not, so inputs are what is compared.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ssdgate.base.findings import Cause, Judgement, fails
from ssdgate.base.remedies import KeepInFloat, QuantizePerChannel, Recalibrate, Remedy
from ssdgate.base.tolerances import COARSE_LOGIT_STEP, FLOAT_LAYER_ERROR, LOSSY_LAYER, Precision
from ssdgate.base.wording import worded
from ssdgate.detection.candidate_errors import CandidateErrors
from ssdgate.detection.types import Array, Candidates
from ssdgate.diagnosis.pair import Pair
from ssdgate.diagnosis.weights import readable_reference
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import idle_layers
from ssdgate.graph.pairing import pair_layers
from ssdgate.subjects.model import ModelSubject

THE_INPUT = "the input"
_MAX_IMAGES = 4


@dataclass(frozen=True)
class LayerError:
    """The errors after one layer, each as an RMS relative to the reference's values."""

    name: str
    error: float
    clipped: float  # from clipping the reference's values to this layer's range
    quantized: float  # from clipping them and rounding them to the layer's steps
    left: float  # what remains against those clipped and rounded values
    reach: tuple[float, float]  # the largest magnitude in the reference, and in the file
    # The largest error of any tensor that leads to it. None if the nearest was not measured.
    before: float | None = 0.0


def layer_errors(pair: Pair) -> list[LayerError]:
    """Return the error after each layer, in execution order; none if no layers can be paired."""
    reference = readable_reference(pair)
    if reference is None:
        return []
    theirs, ours = (_activations(pair, subject) for subject in (reference, pair.own))
    convs = pair.own.detector.convs()
    # The relative error of a tensor that is all but zero means nothing.
    idle = idle_layers(convs)
    layers: dict[str, LayerError] = {}
    # By layer: the largest error in its input or further upstream, and whether its input was read.
    upstream: dict[str, float] = {}
    # The first layers read the image, which both files are given.
    measured = {conv.node for conv in convs if conv in idle or not conv.feeders}
    pairs = zip(convs, pair_layers(reference.detector.convs(), convs), strict=True)
    for conv, peers in pairs:
        before = max((upstream[feeder] for feeder in conv.feeders), default=0.0)
        upstream[conv.node], own = before, ours.get(conv)
        options = [theirs[peer] for peer in peers if peer in theirs]
        options = [values for values in options if own is not None and values.shape == own.shape]
        if own is None or not options or conv in idle:
            continue
        if conv.after is None and all(_is_rescaled(conv, peer) for peer in peers):
            continue  # a converter has folded the normalization in, so the inputs differ by design
        nearest = min(options, key=partial(_distance, own=own))
        value_range = conv.reads.value_range if conv.reads else None
        layer = _measure(conv.after or THE_INPUT, nearest, own, value_range)
        known = conv.feeders <= measured
        layers.setdefault(layer.name, replace(layer, before=before if known else None))
        upstream[conv.node] = max(before, layer.error)
        measured.add(conv.node)
    return list(layers.values())


def _is_rescaled(own: ConvWeights, peer: ConvWeights) -> bool:
    """Return whether two layers apply clearly different weights, with their gains folded in."""
    ours, theirs = (c.filters * (1 if c.gain is None else c.gain[:, None]) for c in (own, peer))
    return _distance(theirs, ours) > LOSSY_LAYER


def explain_layers(pair: Pair, layers: list[LayerError]) -> list[Judgement]:
    """Name the first layer whose error is far above that of its inputs, or the lossy layers."""
    quantized = pair.tolerance.precision.quantized
    for index, layer in enumerate(layers):
        if layer.before is None:
            if quantized or layer.error <= FLOAT_LAYER_ERROR:
                continue
            where = f"Its error is {layer.error:.1%} after {layer.name}, and may start earlier."
            return [fails(where, None, Cause.UNEXPLAINED)]
        lossy_jump = quantized and layer.left > 2 * layer.before + LOSSY_LAYER
        if lossy_jump or (not quantized and layer.error > FLOAT_LAYER_ERROR):
            where = (
                f"Its error jumps from {layer.before:.1%} to {layer.error:.1%} after {layer.name}"
            )
            if quantized and _rounding_of_weights(pair, layer.name) > layer.error / 2:
                evidence = f"{where}, where one scale for the whole layer ruins the small filters."
                return [fails(evidence, QuantizePerChannel(), Cause.QUANTIZATION_LOSS)]
            # A correct layer can amplify the large error that rounded weights caused before it.
            amplified = quantized and layer.before > LOSSY_LAYER
            coarse = amplified and _coarse_weights(pair, (e.name for e in layers[:index]))
            return coarse or [fails(f"{where}.", None, Cause.UNEXPLAINED)]
    if pair.own.detector.precision is Precision.DYNAMIC:
        # It has no calibrated ranges that could be wrong.
        return _coarse_weights(pair, (conv.name for conv in pair.own.detector.convs()))
    lossy = [layer for layer in layers if layer.quantized > LOSSY_LAYER and layer.reach[1] > 0]
    return [_quantization_loss(lossy)] if quantized and lossy else []


def less_rounding(precision: Precision, calibration: Recalibrate) -> Remedy | str:
    """Return how to make a file of this precision lose less."""
    if precision.calibrated:
        return calibration
    return worded(QuantizePerChannel()) if precision.quantized else "Export it in float32."


def _coarse_weights(pair: Pair, names: Iterable[str]) -> list[Judgement]:
    """Name the layer that loses most by having one scale for all of its filters, if any does."""
    losses = {name: _rounding_of_weights(pair, name) for name in names}
    worst = max(losses, key=losses.__getitem__, default=None)
    if worst is None or losses[worst] <= LOSSY_LAYER:
        return []
    evidence = (
        f"Its weights have one 8-bit scale for each whole layer, which changes the filters of "
        f"{worst} by {losses[worst]:.0%} on average."
    )
    return [fails(evidence, QuantizePerChannel(), Cause.QUANTIZATION_LOSS)]


def coarse_logits(pair: Pair) -> list[Judgement]:
    """Diagnose class logits that are quantized in steps too coarse for the scores."""
    ranges = pair.own.detector.head_ranges
    step = (ranges[1][1] - ranges[1][0]) / 255 if ranges else 0
    if step < COARSE_LOGIT_STEP:
        return []

    def rounded(heads: Candidates) -> Candidates:
        scores = np.clip(heads.scores, 1e-7, 1 - 1e-7)
        logits = np.rint(np.log(scores / (1 - scores)) / step) * step
        return replace(heads, scores=1 / (1 + np.exp(-logits)))

    sides = ((theirs, rounded(theirs)) for theirs, _ in pair.candidates())
    error = CandidateErrors.of(sides, pair.tolerance.score_step).score_error
    if error <= pair.tolerance.scores.fine:
        return []
    evidence = (
        f"Its class logits are stored in steps of {step:.2g}. Rounding the reference's alike "
        f"gives a score error of {error:.2f}."
    )
    heads = (conv.name for conv in pair.own.detector.convs() if conv.head == "scores")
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


def _rounding_of_weights(pair: Pair, name: str) -> float:
    """Return the mean error of a layer's filters, if they all share one 8-bit scale."""
    for conv in pair.own.detector.convs():
        if conv.name == name and 1 < len(np.unique(conv.filters)) <= 256 < conv.filters.size:
            codes = conv.filters * (127 / np.abs(conv.filters.astype(float)).max())
            noise = np.sqrt(codes.shape[1] / 12)
            return float(np.mean(noise / np.maximum(np.linalg.norm(codes, axis=1), noise)))
    return 0.0


def _activations(pair: Pair, subject: ModelSubject) -> dict[ConvWeights, Array]:
    """Return what each layer reads on a few images, with the channels last."""
    convs = [conv for conv in subject.detector.convs() if conv.reads]
    tensors = [conv.reads for conv in convs if conv.reads]
    spec = pair.corrected.get(subject, subject.spec)
    pictures = pair.images.sample[:_MAX_IMAGES]
    runs = [subject.intermediates(tensors, picture, spec) for picture in pictures]
    stacked = (np.concatenate(values) for values in zip(*runs, strict=True))
    planar = subject.worker.runtime.channels_first
    return {
        conv: np.moveaxis(values, 1, -1) if planar else values
        for conv, values in zip(convs, stacked, strict=True)
    }


def _distance(reference: Array, own: Array) -> float:
    return float(np.linalg.norm(own - reference) / (np.linalg.norm(reference) + 1e-12))


def _measure(
    name: str, reference: Array, own: Array, value_range: tuple[float, float] | None
) -> LayerError:
    low, high = value_range or (float(own.min()), float(own.max()))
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
