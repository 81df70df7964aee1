"""A format-neutral view of a model's data flow, so that each analysis is written once."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ssdgate.base import limits
from ssdgate.detection.types import Array


class Op(Enum):
    OTHER = auto()
    COPY = auto()  # same values, in another type or shape
    SHAPE = auto()  # depends on its input's size, not its values
    CONV = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM_OF = auto()  # along an axis
    GREATER = auto()
    EXP = auto()
    RSQRT = auto()
    BATCH_NORM = auto()  # values, scale, offset, mean, variance
    FAKE_QUANTIZE = auto()  # values; then a range, or the ranges of its input and its output
    SIGMOID = auto()
    SOFTMAX = auto()
    CONCAT = auto()
    TRANSPOSE = auto()
    RESIZE = auto()
    PAD = auto()
    POOL = auto()  # reduces a whole feature map, as a classifier does
    DECODE = auto()  # an image file
    PARSE = auto()  # a tf.train.Example
    RESTORE = auto()
    ASSIGN = auto()  # variable, value
    SELECT = auto()  # returns the indices of some values
    TOP_K = auto()  # values, how many
    GATHER = auto()  # values, indices
    SLICE = auto()  # values, start, end
    NMS = auto()  # boxes, scores, max outputs, IoU threshold, score threshold
    COMBINED_NMS = auto()


# These pass on values of their first input. The others only select or arrange those values.
_PASS_THROUGH = (Op.COPY, Op.TRANSPOSE, Op.TOP_K, Op.GATHER, Op.SLICE)
_NOT_COPIES = frozenset(Op) - {Op.COPY}


def ops_by_name(**names: str) -> dict[str, Op]:
    """Map a format's operator names, given as `CONV="Conv2D DepthwiseConv2dNative"`."""
    return {name: Op[op] for op, listed in names.items() for name in listed.split()}


@dataclass(frozen=True)
class Tensor:
    ref: str  # what the runtime's worker calls it
    label: str  # what the user would call it
    node: str = ""
    shape: tuple[int | None, ...] | None = None
    dtype: str = "float32"
    quantization: tuple[float, int] | None = None  # scale, zero point
    position: int | None = None  # among the model's inputs or outputs

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The range that a quantized tensor of 8 or 16 bits can hold.

        This is None for symmetric int16, as in TFLite, whose range exceeds the calibrated one.
        """
        if not self.quantization or self.dtype not in ("uint8", "int8", "uint16", "int16"):
            return None
        (scale, zero), codes = self.quantization, np.iinfo(self.dtype)
        if self.dtype == "int16" and not zero:
            return None
        return (codes.min - zero) * scale, (codes.max - zero) * scale


Ports = tuple[list[Tensor], list[Tensor]]  # a file's inputs and outputs


@dataclass(frozen=True)
class Node:
    name: str
    op: Op
    inputs: tuple[str, ...] = ()
    value: Callable[[], Array] | None = None  # of a constant
    ref: str | None = None  # how to fetch it; None inside loops and functions
    label: str = ""  # what the user would call it
    depthwise: bool = False
    epsilon: float = 0.0  # of a batch norm
    shape: tuple[int | None, ...] | None = None  # where its format states it


class Graph:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = {}
        for count, node in enumerate(nodes):
            limits.require_within(limits.GRAPH_NODES, count, "the number of its nodes")
            self.nodes[node.name] = node
        self.consumers: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes.values():
            for source in node.inputs:
                self.consumers[source].append(node.name)

    def find(self, *ops: Op) -> list[Node]:
        return [node for node in self.nodes.values() if node.op in ops]

    def upstream_of(self, names: Iterable[str]) -> "Graph":
        """Return the subgraph that must run to compute these nodes."""
        reached = self._reached(names, (), downstream=False)
        return Graph(node for node in self.nodes.values() if node.name in reached)

    def downstream_of(self, names: Iterable[str]) -> set[str]:
        """Return these nodes and all nodes whose values depend on them."""
        return self._reached(names, [Op.SHAPE], downstream=True)

    def after_layers(self, labels: Collection[str]) -> set[str]:
        """Return these convolutions and the nodes that follow them, up to the next convolution."""
        starts = {node.name for node in self.find(Op.CONV) if node.label in labels}
        readers = (name for start in starts for name in self.consumers[start])
        reached = self._reached(readers, [Op.CONV], downstream=True)
        return starts | {name for name in reached if self.nodes[name].op is not Op.CONV}

    def constant(self, name: str) -> Array | None:
        copies = (self.nodes[source] for source in self.copied_from(name))
        return next((node.value() for node in copies if node.value), None)

    def copied_from(self, name: str) -> list[str]:
        """Return this node and the chain of nodes that it is a copy of, nearest first."""
        return [node.name for node in self._walk(name, {}, _NOT_COPIES, values_only=True)]

    def operand(self, node: Node) -> Array | None:
        """Return the constant operand of an arithmetic node."""
        values = (self.constant(source) for source in node.inputs)
        return next((value for value in values if value is not None), None)

    def ancestors(self, name: str, *, stop: Collection[Op] = ()) -> Iterator[Node]:
        """Yield the node and its ancestors, nearest first, without going past a `stop` operator."""
        return self._walk(name, {}, (Op.SHAPE, *stop))

    def values_in(self, name: str, *, stop: Collection[Op] = ()) -> Iterator[Node]:
        """Yield the ancestors whose values reach this node, back to a convolution or an NMS."""
        return self._walk(name, {}, (Op.SHAPE, Op.CONV, Op.SELECT, Op.NMS, *stop), values_only=True)

    def path(self, start: str, *goals: Op, downstream: bool = False) -> list[Node]:
        """Return the shortest path from `start` to a goal that crosses no convolution, or []."""
        parents: dict[str, str] = {}
        ends = (Op.SHAPE, Op.CONV)
        walk = self._walk(start, parents, ends, downstream=downstream, values_only=not downstream)
        goal = next((node for node in walk if node.op in goals), None)
        path = [goal] if goal else []
        while path and path[-1].name != start:
            path.append(self.nodes[parents[path[-1].name]])
        return path[::-1]

    def _reached(self, starts: Iterable[str], ends: Container[Op], *, downstream: bool) -> set[str]:
        parents: dict[str, str] = {}
        for start in starts:
            deque(self._walk(start, parents, ends, downstream=downstream), maxlen=0)
        return {*parents}

    def _walk(
        self,
        start: str,
        parents: dict[str, str],
        ends: Container[Op],
        *,
        downstream: bool = False,
        values_only: bool = False,
    ) -> Iterator[Node]:
        queue = deque([start])
        parents[start] = start
        while queue:
            node = self.nodes.get(queue.popleft())
            if node is None:
                continue
            yield node
            if node.op not in ends:
                neighbours = self.consumers[node.name] if downstream else node.inputs
                one = values_only and node.op in _PASS_THROUGH
                for name in neighbours[:1] if one else neighbours:
                    if name not in parents:
                        parents[name] = node.name
                        queue.append(name)
