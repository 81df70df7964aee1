"""Folds constant arithmetic, and the bias and batch norm after a convolution, as converters do."""

import math
import operator
from collections.abc import Iterator

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.graph.graph import Graph, Node, Op

_ARITHMETIC = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
}
_ENDS_A_LAYER = (Op.CONV, Op.CONCAT, Op.SIGMOID, Op.SOFTMAX)
_MAX_DEPTH = 12


def evaluate(graph: Graph, name: str, depth: int = _MAX_DEPTH) -> Array | None:
    """Compute a tensor that depends only on constants, or return None.

    Fake quantization of float values is ignored, and so is a reshape whose shape is not stated.
    """
    node = graph.nodes.get(name)
    if node is None or node.value:
        return node.value().astype(np.float32) if node and node.value else None
    if node.op is Op.TRANSPOSE and len(node.inputs) == 2 and depth:
        value, order = evaluate(graph, node.inputs[0], depth - 1), graph.constant(node.inputs[1])
        if value is None or order is None or order.size != value.ndim:
            return None
        return value.transpose(order)
    dequantizes = node.op is Op.FAKE_QUANTIZE and len(node.inputs) == 5
    foldable = node.op in (*_ARITHMETIC, Op.COPY, Op.RSQRT, Op.FAKE_QUANTIZE)
    if not (depth and node.inputs and foldable):
        return None
    used = node.inputs if dequantizes or node.op in _ARITHMETIC else node.inputs[:1]
    known = [evaluate(graph, source, depth - 1) for source in used]
    values = [value for value in known if value is not None]
    if len(values) < len(used) or not _broadcast_to_the_largest(values):
        return None
    if dequantizes:
        codes, low, high, out_low, out_high = values
        return np.asarray((codes - low) / (high - low) * (out_high - out_low) + out_low)
    if node.op in _ARITHMETIC:
        return np.asarray(_ARITHMETIC[node.op](*values))
    if node.shape and math.prod(side or 0 for side in node.shape) == values[0].size:
        return values[0].reshape([side or 0 for side in node.shape])
    return values[0] ** -0.5 if node.op is Op.RSQRT else values[0]


def _broadcast_to_the_largest(values: list[Array]) -> bool:
    try:
        shape = np.broadcast_shapes(*(value.shape for value in values))
    except ValueError:
        return False
    return math.prod(shape) == max(value.size for value in values)


def affine_after(graph: Graph, conv: Node, channels: int) -> tuple[Array, Array] | None:
    """Return each output channel's gain and bias before the activation, or None if unclear."""

    def per_channel(name: str) -> Array | None:
        value = evaluate(graph, name)
        return value.ravel() if value is not None and value.size in (1, channels) else None

    gain, bias, activated = np.ones(channels), np.zeros(channels), False
    for own in (name for name in conv.inputs[2:3] if name in graph.nodes):
        if (built_in := per_channel(own)) is None:
            return None
        bias = bias + built_in
    for previous, node in _chain(graph, conv):
        others = [per_channel(name) for name in node.inputs if name != previous.name]
        operands = [other for other in others if other is not None]
        if node.op not in (*_ARITHMETIC, Op.BATCH_NORM):
            activated = activated or node.op not in (Op.COPY, Op.TRANSPOSE)
        elif node.op is Op.ADD and _is_residual(graph, node, previous):
            break
        elif activated or not operands or len(operands) < len(others):
            return None
        elif node.op is Op.BATCH_NORM:
            scale, offset, mean, variance = operands
            factor = scale / np.sqrt(variance + node.epsilon)
            gain, bias = gain * factor, (bias - mean) * factor + offset
        elif node.op in (Op.SUBTRACT, Op.DIVIDE) and node.inputs[0] != previous.name:
            return None
        else:
            scales = node.op in (Op.MULTIPLY, Op.DIVIDE)
            gain = _ARITHMETIC[node.op](gain, operands[0]) if scales else gain
            bias = _ARITHMETIC[node.op](bias, operands[0])
    return gain, bias


def _is_residual(graph: Graph, node: Node, previous: Node) -> bool:
    """Return whether the other operand depends on the image too, as in a residual connection."""
    return any(graph.path(name, Op.CONV) for name in node.inputs if name != previous.name)


def _chain(graph: Graph, node: Node) -> Iterator[tuple[Node, Node]]:
    """Yield each node of the unbranched chain after a convolution, with its predecessor."""
    for _ in range(_MAX_DEPTH):
        readers = (graph.nodes[name] for name in dict.fromkeys(graph.consumers[node.name]))
        following = [reader for reader in readers if reader.op is not Op.SHAPE]
        if len(following) != 1 or following[0].op in _ENDS_A_LAYER:
            return
        yield node, (node := following[0])
