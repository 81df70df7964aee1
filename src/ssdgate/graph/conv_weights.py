"""The weights of a model's convolutions, in one layout for every format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import numpy as np

from ssdgate.base.findings import describe
from ssdgate.detection.types import Array
from ssdgate.graph.folding import affine_after, evaluate
from ssdgate.graph.graph import Graph, Node, Op, Tensor

# Transposes stored weights to the axes (output, height, width, input).
Layout = Callable[[Array, Node], Array]


@dataclass(frozen=True, eq=False)
class ConvWeights:
    name: str
    filters: Array  # one row for each output channel
    after: str | None  # the nearest convolution before it; None if it reads the image
    reads: Tensor | None  # its input tensor; None if that cannot be fetched
    head: str | None = None  # "scores" or "boxes", if it is the last layer that computes them
    # Each output channel is gain * (filter . input) + bias. None if the graph is unclear.
    gain: Array | None = None
    bias: Array | None = None
    reads_the_input: bool = False  # the model's input, with no operator in between
    node: str = ""  # its name in the graph, which is unique where `name` may not be
    feeders: frozenset[str] = frozenset()  # the `node` of each convolution whose output it reads
    sees_the_image: bool = True  # by a path that passes no other convolution


class _ReadFailure(list[ConvWeights]):
    """An empty list of weights that records the error which prevented reading them."""

    def __init__(self, error: Exception) -> None:
        super().__init__()
        self.error = describe(error)


def read_error(convs: Sequence[ConvWeights]) -> str | None:
    """Return the error that stopped `read_conv_weights`, if one did."""
    return convs.error if isinstance(convs, _ReadFailure) else None


def as_float(node: Node) -> Tensor:
    return Tensor(node.ref or "", node.label, node.name)


def read_conv_weights(
    graph: Graph,
    heads: Mapping[str, Tensor],
    layout: Layout,
    as_tensor: Callable[[Node], Tensor] = as_float,
) -> list[ConvWeights]:
    """Return every convolution in execution order, or none if any of them cannot be read.

    With only some of a model's layers, the other layers of its exports would seem to differ.
    """
    try:
        with np.errstate(all="ignore"):
            return _in_execution_order(_read_layers(graph, heads, layout, as_tensor))
    except Exception as error:
        # A damaged file raises errors of every type, and its runtime will name the damage. If the
        # file runs after all, the checks report this error.
        return _ReadFailure(error)


def _in_execution_order(convs: Sequence[ConvWeights]) -> list[ConvWeights]:
    """Sort layers by their depth in the graph. Some converters store them sorted by name."""
    feeders, depths = {conv.node: conv.feeders for conv in convs}, dict[str, int]()
    for node in TopologicalSorter(feeders).static_order():
        depths[node] = 1 + max((depths[feeder] for feeder in feeders[node]), default=0)
    return sorted(convs, key=lambda conv: depths[conv.node])


def _read_layers(
    graph: Graph, heads: Mapping[str, Tensor], layout: Layout, as_tensor: Callable[[Node], Tensor]
) -> list[ConvWeights]:
    convs = []
    roles = {
        node.name: "scores" if role.startswith("scores") else "boxes"
        for role in heads
        if role.startswith(("scores", "boxes", "encodings"))
        for node in graph.ancestors(heads[role].node, stop=[Op.CONV])
    }
    for layer in graph.find(Op.CONV):
        parts = [*graph.ancestors(layer.inputs[1], stop=[Op.CONV])]
        # The kernel is the largest constant; the others are its scales, ranges or batch norm.
        stored = max((n.value() for n in parts if n.value), key=np.size, default=np.empty(0))
        real = evaluate(graph, layer.inputs[1])
        exact = real is not None and real.size == stored.size and real.ndim >= 4
        exact = exact and real is not None and bool(np.isfinite(real).all())
        rearranged = any(node.op is Op.TRANSPOSE for node in parts)
        if stored.dtype.kind not in "iuf" or ((stored.ndim < 4 or rearranged) and not exact):
            return []
        if stored.dtype.kind != "f" and not exact:
            return []  # integers with an unknown zero point cannot be compared by direction
        filters = layout(real if real is not None and exact else stored, layer)
        gain, bias = affine_after(graph, layer, len(filters)) or (None, None)
        earlier, source = graph.path(layer.inputs[0], Op.CONV), graph.nodes.get(layer.inputs[0])
        while source and source.op is Op.COPY and source.inputs and not source.label:
            source = graph.nodes.get(source.inputs[0])  # the argument of a function
        reads = as_tensor(source) if source and source.ref else None
        upstream = [*graph.ancestors(layer.inputs[0], stop=[Op.CONV])]
        convs.append(
            ConvWeights(
                layer.label,
                filters.reshape(len(filters), -1),
                after=earlier[-1].label if earlier else None,
                reads=reads if reads and reads.ref else None,
                reads_the_input=bool(source and not source.inputs),
                head=roles.get(layer.name),
                gain=gain if exact else None,
                bias=bias,
                node=layer.name,
                feeders=frozenset(node.name for node in upstream if node.op is Op.CONV),
                sees_the_image=any(not (node.inputs or node.value) for node in upstream),
            )
        )
    hidden = {feeder for conv in convs if conv.head for feeder in conv.feeders}
    # A layer that feeds a head is not one itself, even if it also reaches the outputs directly.
    return [replace(conv, head=None) if conv.node in hidden else conv for conv in convs]
