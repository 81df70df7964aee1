"""Finds the weights and layers that cannot affect how a model responds to an image.

Weight decay shrinks the layers that no training object reaches to about 1e-30. Converters round
such weights to zero and change the constants around them, so they are no evidence of anything.
"""

from collections.abc import Sequence

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.formats.kernels import Kernel
from ssdgate.formats.pairing import feeders_of, readers_of

# Activations stay in the hundreds at most, so a smaller weight moves no score by a visible amount.
NEGLIGIBLE_WEIGHT = 1e-6
_NEGLIGIBLE_ACTIVATION = 1e-5


def negligible_weight(kernel: Kernel) -> float:
    """Return the largest change of a folded weight that leaves this layer's output as it is.

    This is larger if the file shows that the layer's input is tiny. TensorFlow's quantizer then
    rounds the weights coarsely on purpose, so that the bias fits into 32 bits.
    """
    span = kernel.reads.span if kernel.reads else None
    reach = max(map(abs, span)) if span else 0.0
    return max(NEGLIGIBLE_WEIGHT, _NEGLIGIBLE_ACTIVATION / reach if reach else 0.0)


def filter_sizes(kernel: Kernel) -> Array:
    """Return the largest weight of each filter, with batch norm folded in."""
    gain = 1.0 if kernel.gain is None else np.abs(kernel.gain)
    return np.asarray(np.abs(kernel.filters).max(axis=1, initial=0).astype(float) * gain)


def has_decayed(kernel: Kernel) -> bool:
    """Return whether all of a layer's weights are negligible."""
    return bool(filter_sizes(kernel).max(initial=0) <= NEGLIGIBLE_WEIGHT)


def idle_layers(kernels: Sequence[Kernel]) -> set[Kernel]:
    """Return the layers whose output is constant, or is read only by such layers.

    `kernels` must be in execution order.
    """
    idle: set[int] = set()
    for number, (kernel, feeders) in enumerate(zip(kernels, feeders_of(kernels), strict=True)):
        known = len(feeders) == len(kernel.feeders)
        if has_decayed(kernel) or (not kernel.sees_the_image and known and feeders <= idle):
            idle.add(number)
    for number, readers in reversed([*enumerate(readers_of(kernels))]):
        if readers and readers <= idle and not kernels[number].head:
            idle.add(number)
    return {kernels[number] for number in idle}
