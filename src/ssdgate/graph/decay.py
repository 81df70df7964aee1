"""Finds the weights and layers that cannot affect how a model responds to an image.

Weight decay shrinks the layers that no training object reaches to about 1e-30. Converters round
such weights to zero and change the constants around them, so differences there mean nothing.
"""

from collections.abc import Sequence

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.pairing import feeders_of, pair_layers, readers_of

# Activations stay in the hundreds at most, so a smaller weight moves no score by a visible amount.
NEGLIGIBLE_WEIGHT = 1e-6
_NEGLIGIBLE_ACTIVATION = 1e-5


def negligible_weight(conv: ConvWeights) -> float:
    """Return the largest change of a folded weight that leaves this layer's output as it is.

    This is larger if the file shows that the layer's input is tiny. TensorFlow's quantizer then
    rounds the weights coarsely on purpose, so that the bias fits into 32 bits.
    """
    value_range = conv.reads.value_range if conv.reads else None
    largest_input = max(map(abs, value_range)) if value_range else 0.0
    return max(NEGLIGIBLE_WEIGHT, _NEGLIGIBLE_ACTIVATION / largest_input if largest_input else 0.0)


def filter_sizes(conv: ConvWeights) -> Array:
    """Return the largest weight of each filter, with batch norm folded in."""
    gain = 1.0 if conv.gain is None else np.abs(conv.gain)
    return np.asarray(np.abs(conv.filters).max(axis=1, initial=0).astype(float) * gain)


def has_decayed(conv: ConvWeights) -> bool:
    return bool(filter_sizes(conv).max(initial=0) <= NEGLIGIBLE_WEIGHT)


def idle_layers(convs: Sequence[ConvWeights]) -> set[ConvWeights]:
    """Return the layers whose output is constant, or is read only by such layers.

    `convs` must be in execution order.
    """
    idle: set[int] = set()
    for number, (conv, feeders) in enumerate(zip(convs, feeders_of(convs), strict=True)):
        known = len(feeders) == len(conv.feeders)
        if has_decayed(conv) or (not conv.sees_the_image and known and feeders <= idle):
            idle.add(number)
    for number, readers in reversed([*enumerate(readers_of(convs))]):
        if readers and readers <= idle and not convs[number].head:
            idle.add(number)
    return {convs[number] for number in idle}


def cut_off_layers(theirs: Sequence[ConvWeights], ours: Sequence[ConvWeights]) -> list[ConvWeights]:
    """Return our layers that read a constant, although none that can be in their place is idle."""
    idle = idle_layers(theirs)
    return [
        conv
        for conv, peers in zip(ours, pair_layers(theirs, ours), strict=True)
        if not (conv.feeders or conv.sees_the_image) and peers and idle.isdisjoint(peers)
    ]
