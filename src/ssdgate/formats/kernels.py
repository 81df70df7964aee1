"""The weights of a model's convolutions, in one layout for every format."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.formats.graph import Graph, Node, Op

# Takes a kernel as stored, and gives its axes as output, height, width, input.
Layout = Callable[[Array, Node], Array]


@dataclass(frozen=True)
class Kernel:
    name: str
    filters: Array  # one row for each output channel
    reads_image: bool


def read_kernels(graph: Graph, layout: Layout) -> list[Kernel]:
    """All of them or none: against a part of a model, its other layers would look foreign."""
    kernels = []
    for conv in graph.find(Op.CONV):
        feeders = [*graph.ancestors(conv.inputs[1], stop=[Op.CONV])]
        # The kernel is the largest constant; the others are its scales, ranges or batch norm.
        try:
            stored = max((node.value() for node in feeders if node.value), key=np.size)
        except (TypeError, ValueError):  # no constant, or one of a type that NumPy lacks
            return []
        rearranged = any(node.op is Op.TRANSPOSE for node in feeders)
        if stored.ndim < 4 or stored.dtype.kind not in "iuf" or rearranged:
            return []
        if stored.dtype.kind != "f" and any(node.op is Op.SUBTRACT for node in feeders):
            return []  # its zero points are in another constant
        filters = layout(stored, conv)
        first = not graph.path(conv.inputs[0], Op.CONV)
        kernels.append(Kernel(conv.label, filters.reshape(len(filters), -1), first))
    return kernels
