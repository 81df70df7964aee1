"""An ONNX graph as a `Graph`: a node for each tensor, with loops and branches inlined."""

from collections import ChainMap
from collections.abc import Callable, Generator, Iterator, MutableMapping
from functools import partial
from typing import Any

import numpy as np
from onnx import numpy_helper

from ssdgate.detection.types import Array
from ssdgate.formats.onnx.file import attributes
from ssdgate.graph.graph import Graph, Node, Op, ops_by_name

_OPS = ops_by_name(
    COPY="Identity Cast CastLike Reshape Squeeze Unsqueeze Flatten Dropout QuantizeLinear "
    "DequantizeLinear DynamicQuantizeLinear",
    SHAPE="Shape Size",
    CONV="Conv FusedConv QLinearConv ConvInteger",
    ADD="Add QLinearAdd",
    SUBTRACT="Sub",
    MULTIPLY="Mul QLinearMul",
    DIVIDE="Div",
    MINIMUM="Min Clip ReduceMin",
    MAXIMUM_OF="ReduceMax",
    GREATER="Greater GreaterOrEqual",
    EXP="Exp",
    BATCH_NORM="BatchNormalization",
    SIGMOID="Sigmoid QLinearSigmoid",
    SOFTMAX="Softmax QLinearSoftmax",
    CONCAT="Concat QLinearConcat",
    TRANSPOSE="Transpose",
    RESIZE="Resize Upsample",
    PAD="Pad",
    POOL="GlobalAveragePool QLinearGlobalAveragePool AveragePool ReduceMean Gemm MatMul",
    SELECT="NonZero ArgMax",
    TOP_K="TopK",
    GATHER="Gather GatherND GatherElements Compress",
    SLICE="Slice Split",
    NMS="NonMaxSuppression",
)
Value = Callable[[], Array]


def dataflow(graph: Any) -> Graph:
    return Graph(_nodes(graph, ChainMap(), {}, ""))


def operands(node: Any) -> list[tuple[str, ...]]:
    """Return each input of a QLinear operator with its scale and zero point, then its output."""
    names = [*node.input, "", ""]
    if node.op_type == "QLinearConcat":
        names = names[2:-2] + names[:2]
    count = {"QLinearConv": 2, "QLinearConcat": len(names) // 3}.get(node.op_type)
    end = 3 * (count or len(node.input) // 3)
    inputs = [tuple(names[start : start + 3]) for start in range(0, end, 3)]
    return [*inputs, (node.output[0], *names[end : end + 2])]


def dequantized(codes: Array, scale: Array, zero: Array, axis: int = 0) -> Array:
    def along(values: Array) -> Array:
        shape = [-1 if n == axis % codes.ndim else 1 for n in range(codes.ndim)]
        return values.astype(np.float32).reshape(shape if values.size > 1 else ())

    return np.asarray((codes.astype(np.float32) - along(zero)) * along(scale))


def _nodes(
    graph: Any, names: ChainMap[str, str], values: MutableMapping[str, Value], scope: str
) -> Iterator[Node]:
    """Yield a graph's nodes. `names` maps visible names to nodes, and `values` holds constants."""

    def constant(name: str, value: Value) -> Node:
        names[name], values[scope + name] = scope + name, value
        return Node(scope + name, Op.OTHER, value=value, label=name)

    def floats(codes: str, scale: str = "", zero: str = "", *, axis: int = 0) -> Value | None:
        found = [values.get(names.get(name, "")) for name in (codes, scale, zero)]
        if not found[0] or (scale and not found[1]) or (zero and not found[2]):
            return None
        parts = [value or partial(np.array, n) for value, n in zip(found, (0, 1, 0), strict=True)]
        return lambda: dequantized(parts[0](), parts[1](), parts[2](), axis)

    for tensor in graph.initializer:
        yield constant(tensor.name, partial(numpy_helper.to_array, tensor))
    for port in (port for port in graph.input if not scope and port.name not in names):
        names[port.name] = port.name
        yield Node(port.name, Op.OTHER, label=port.name)
    for node in (node for node in graph.node if node.output):
        kind, given, first = node.op_type, attributes(node), node.output[0]
        if kind == "Constant":
            yield constant(first, partial(_constant, given))
            continue
        if kind == "DequantizeLinear" and (value := floats(*node.input, axis=given.get("axis", 1))):
            yield constant(first, value)
            continue
        inputs = [*node.input]
        if kind in ("QLinearConv", "ConvInteger"):
            quantized = _quantized_weights(node, floats)
            yield from (constant(f"{first}/{part}", value) for part, value in quantized.items())
            inputs = [inputs[0], *(f"{first}/{part}" for part in quantized)]
        elif kind.startswith("QLinear"):
            for name, value in ((parts[0], floats(*parts)) for parts in operands(node)[:-1]):
                yield from [constant(f"{first}/{name}", value)] if value else []
            inputs = [parts[0] for parts in operands(node)[:-1]]
            inputs = [f"{first}/{name}" if f"{first}/{name}" in names else name for name in inputs]
        elif kind == "Resize":
            inputs = [inputs[0], (*inputs[3:], "")[0]]  # its sizes, not its scales
        elif kind == "Pad" and "pads" in given:  # before opset 11
            yield constant(f"{first}/pads", partial(np.array, given["pads"]))
            inputs.append(f"{first}/pads")
        sources = tuple(names.get(name, name) for name in inputs)
        results = yield from _bodies(node, sources, names, values, scope)
        for port, name in enumerate(node.output):
            names[name] = scope + name
            # Like a shape, the scale and zero point of a tensor do not carry its values on.
            describes = port and kind == "DynamicQuantizeLinear"
            yield Node(
                scope + name,
                Op.SHAPE if describes else _OPS.get(kind, Op.OTHER),
                tuple(body[port] for body in results) or sources,
                ref=None if scope else name,
                label=node.name or name,
                epsilon=given.get("epsilon", 1e-5),
            )


def _bodies(
    node: Any,
    sources: tuple[str, ...],
    names: ChainMap[str, str],
    values: MutableMapping[str, Value],
    scope: str,
) -> Generator[Node, None, list[list[str]]]:
    """Yield the nodes of a node's subgraphs, once each, and return each subgraph's outputs."""
    results = []
    for attribute in (attribute for attribute in node.attribute if attribute.HasField("g")):
        body, own = attribute.g, names.new_child()
        inner = f"{scope}{node.output[0]}/{attribute.name}/"
        for port, source in zip(body.input, sources, strict=False):
            own[port.name] = inner + port.name
            yield Node(inner + port.name, Op.COPY, (source,))
        yield from _nodes(body, own, values, inner)
        # A loop's body returns its condition first.
        results.append([own.get(port.name, port.name) for port in body.output][-len(node.output) :])
    return results


def _quantized_weights(node: Any, floats: Callable[..., Value | None]) -> dict[str, Value]:
    names = [*node.input, *[""] * 9]
    if node.op_type == "ConvInteger":  # its scale comes later, mixed with the input's
        return {"filters": filters} if (filters := floats(names[1], "", names[3])) else {}
    filters, bias, scale = (floats(*names[3:6]), floats(names[8], names[4]), floats(names[1]))
    quantized = {"filters": filters} if filters else {}
    return quantized | ({"bias": lambda: bias() * scale()} if filters and bias and scale else {})


def _constant(given: dict[str, Any]) -> Array:
    if "value" in given:
        return np.asarray(numpy_helper.to_array(given["value"]))
    return np.array(next(iter(given.values())))
