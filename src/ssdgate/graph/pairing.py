"""Pairs the convolutions of two files by their place in the graph.

Converters rename layers and store them in any order, and a network can have several layers of one
shape or even with equal weights. So neither names, positions in the file nor weights identify a
layer, but its shape, its neighbours and the output that it leads to do.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ssdgate.graph.conv_weights import ConvWeights

# For each layer, the indices of some other layers.
_Links = Sequence[set[int]]


def pair_layers(
    theirs: Sequence[ConvWeights], ours: Sequence[ConvWeights]
) -> list[list[ConvWeights]]:
    """Return, for each of our layers, those of theirs that can stand in its place.

    That is usually one layer. It is none if they have no layer of its shape, and several if the
    graph does not tell them apart or a converter has rewritten it there. Both lists must be in
    execution order.
    """
    by_shape: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for number, conv in enumerate(theirs):
        by_shape[conv.filters.shape].add(number)
    candidates = []
    for conv in ours:
        alike = by_shape[conv.filters.shape]
        same_head = {n for n in alike if conv.head and theirs[n].head == conv.head}
        candidates.append(same_head or alike)
    forwards = range(len(ours))
    _narrow(candidates, forwards, feeders_of(theirs), feeders_of(ours))
    _narrow(candidates, reversed(forwards), readers_of(theirs), readers_of(ours))
    return [[theirs[number] for number in sorted(numbers)] for numbers in candidates]


def feeders_of(convs: Sequence[ConvWeights]) -> _Links:
    """Return, for each layer, the layers whose output it reads."""
    numbers = {conv.node: number for number, conv in enumerate(convs)}
    return [{numbers[node] for node in conv.feeders if node in numbers} for conv in convs]


def readers_of(convs: Sequence[ConvWeights]) -> _Links:
    """Return, for each layer, the layers that read its output."""
    readers: list[set[int]] = [set() for _ in convs]
    for reader, feeders in enumerate(feeders_of(convs)):
        for feeder in feeders:
            readers[feeder].add(reader)
    return readers


def _narrow(candidates: list[set[int]], order: Iterable[int], theirs: _Links, ours: _Links) -> None:
    """Keep the candidates whose neighbours correspond to the layer's own, if there are any."""
    for number in order:
        neighbours = [candidates[neighbour] for neighbour in ours[number]]
        fitting = {
            other
            for other in candidates[number]
            if len(theirs[other]) == len(neighbours)
            and all(options & theirs[other] for options in neighbours)
        }
        candidates[number] = fitting or candidates[number]
