"""Compares the layers and weights of two models to decide whether they are the same model."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ssdgate.base.tolerances import Precision
from ssdgate.detection.types import Array
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import idle_layers
from ssdgate.graph.weight_similarity import SEVERAL, Layer, compare_convs

# Converters merge or rewrite a few layers, but always keep at least this fraction.
_SHARED_LAYERS = 0.6
# Filters trained from different random starts are at right angles to each other, and those of two
# checkpoints of one run point almost the same way. This angle lies halfway between.
_SAME_RUN_ANGLE = np.pi / 4
_LARGEST_BLOCK = 16  # channels, with AVX-512
# The relative change of a bias from folding batch norm in another order, and from FP16 or 8 bits.
_SAME_FLOATS, _SAME_BIASES = 1e-4, 2e-3
_SMALL_BIAS = 1e-2


def layers_of(detector: Detector) -> list[ConvWeights]:
    """Return a model's convolutions, even if only their biases can be compared."""
    return detector.convs() or detector.blocked_convs()


def are_unrelated(a: Detector, b: Detector) -> bool:
    """Return whether two models differ too much in classes or layers for any conversion."""
    counts = [d.outputs.classes for d in (a, b) if d.outputs and d.outputs.classes]
    if len(counts) == 2 and abs(counts[0] - counts[1]) > 1:
        return True
    count = _padded_widths if _either_is_blocked(a, b) else layer_shapes
    ours, theirs = (count(layers_of(detector)) for detector in (a, b))
    if not ours or not theirs:
        return False
    return (ours & theirs).total() < _SHARED_LAYERS * max(ours.total(), theirs.total())


def have_one_architecture(a: Detector, b: Detector) -> bool:
    """Return whether two models have the same layers, ignoring layers that have no effect."""
    if _either_is_blocked(a, b):
        return not are_unrelated(a, b)
    for one, other in ((a.convs(), b.convs()), (b.convs(), a.convs())):
        if layer_shapes({*one} - idle_layers(one)) - layer_shapes(other):
            return False
    return bool(a.convs())


def have_other_sizes(a: Detector, b: Detector) -> bool:
    """Return whether the networks of both models have a fixed input size, and those differ."""
    sizes = {detector.input.network_size for detector in (a, b)}
    return None not in sizes and len(sizes) > 1


def weights_gap(a: Detector, b: Detector) -> float | None:
    """Return the mean angle between two models' filters, or None if rounding cannot explain it."""
    if _either_is_blocked(a, b):
        return _biases_gap(a, b)
    layers = _layers(a, b)
    if sum(layer.differs for layer in layers) >= SEVERAL:
        return None
    return float(np.mean([layer.angle for layer in layers] or [0]))


def are_of_one_training_run(a: Detector, b: Detector) -> bool:
    """Return whether two models have the same weights, or those of two checkpoints of one run.

    Separate trainings often start from one pretrained backbone, so the heads must agree too.
    """
    layers = _layers(a, b)
    heads = [layer for layer in layers if layer.head == "scores"]
    if not any(layer.differs for layer in layers):
        return bool(layers)
    # If the class heads are not known, any layer may be one, so take the worst.
    worst = np.median([h.angle for h in heads]) if heads else max(layer.angle for layer in layers)
    angle = max(float(worst), float(np.median([layer.angle for layer in layers])))
    return have_one_architecture(a, b) and angle < _SAME_RUN_ANGLE


def is_of_this_network(checkpoint: Checkpoint, detector: Detector) -> bool:
    """Return whether a checkpoint has a model's layers, including heads for the same classes."""
    convs = detector.convs()
    lacking = [conv for conv in convs if conv.filters.shape not in checkpoint.shapes]
    # A shape with one row is only the other way to read a depthwise kernel.
    stored = Counter({shape: n for shape, n in checkpoint.shapes.items() if shape[0] > 1})
    used = (stored & layer_shapes(convs)).total()
    return (
        len(lacking) < (1 - _SHARED_LAYERS) * len(convs)
        and used >= _SHARED_LAYERS * min(stored.total(), len(convs))
        and not any(conv.head for conv in lacking)
    )


def has_these_weights(checkpoint: Checkpoint, detector: Detector) -> bool:
    """Return whether a model's filters are those of a checkpoint. False if that is damaged."""
    try:
        variables = checkpoint.read()
    except (OSError, ValueError):
        return False
    stored = [ConvWeights("", filters, after=None, reads=None) for filters in variables.filters]
    quantized = detector.precision.quantized or variables.quantization_aware
    layers = compare_convs(stored, detector.convs(), quantized=quantized)
    return bool(layers) and sum(layer.differs for layer in layers) < SEVERAL


def layer_shapes(convs: Iterable[ConvWeights]) -> Counter[tuple[int, ...]]:
    return Counter(conv.filters.shape for conv in convs)


def _either_is_blocked(a: Detector, b: Detector) -> bool:
    return bool(a.blocked_convs() or b.blocked_convs())


def _padded_widths(convs: Iterable[ConvWeights]) -> Counter[tuple[int, ...]]:
    """Count the layers of each width, since weights stored in channel blocks show nothing else."""
    return Counter((math.ceil(len(conv.filters) / _LARGEST_BLOCK),) for conv in convs)


def _biases_gap(a: Detector, b: Detector) -> float | None:
    """Return the median relative distance from each of a's biases to the nearest of b's.

    Return None if several are further off than rounding explains.
    """
    ours, theirs = (
        [k.bias for k in layers_of(d) if k.bias is not None and np.abs(k.bias).max() > _SMALL_BIAS]
        for d in (a, b)
    )

    def distance(own: Array, other: Array) -> float:
        length = min(len(own), len(other))  # the rest is padding
        return float(np.linalg.norm(own[:length] - other[:length]) / np.linalg.norm(own))

    gaps = [min(distance(own, other) for other in theirs) for own in ours] if theirs else []
    exact = a.precision is b.precision is Precision.FLOAT32
    if sum(gap > (_SAME_FLOATS if exact else _SAME_BIASES) for gap in gaps) >= SEVERAL:
        return None
    return float(np.median(gaps or [0]))


def _layers(a: Detector, b: Detector) -> list[Layer]:
    quantized = a.precision.quantized or b.precision.quantized
    return compare_convs(a.convs(), b.convs(), quantized=quantized)
