"""Converts a quantized ONNX model to float. Every tensor keeps its name."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ssdgate.detection.types import Array
from ssdgate.formats.onnx.dataflow import operands
from ssdgate.formats.onnx.file import attributes
from ssdgate.graph.graph import Graph, Op, Tensor

_MAY_HIDE_A_RELU = (Op.CONV, Op.ADD, Op.MULTIPLY, Op.BATCH_NORM)
_ONLY_IN_8_BITS = ("channels_last", "opset")  # attributes
_DYNAMIC = "DynamicQuantizeLinear"


def float_model(model: Any, graph: Graph, quantized: Mapping[str, Tensor], image: str) -> Any:
    """Return the model with float activations, or None if none of them is quantized.

    Weights keep their DequantizeLinear.
    """
    computed = graph.downstream_of([image])
    to_float = quantized.keys() & computed
    if not (to_float or any(node.op_type == _DYNAMIC for node in model.graph.node)):
        return None
    dequantized, nodes = deepcopy(model), []
    # A float convolution that replaces a QLinearConv must dequantize an input that stays in 8 bits.
    still_quantized = computed - graph.downstream_of(to_float)
    for node in model.graph.node:
        result = node.output[0]
        is_qdq = node.op_type in ("QuantizeLinear", "DequantizeLinear")
        if is_qdq and to_float & {result, *node.input[:1]}:
            plain = [helper.make_node("Identity", node.input[:1], [result])]
            source = graph.nodes[graph.copied_from(node.input[0])[-1]]
            hides = node.op_type == "QuantizeLinear" and source.op in _MAY_HIDE_A_RELU
        elif result in to_float and node.op_type.startswith("QLinear"):
            plain = [*_in_float(node, graph, still_quantized)]
            hides = graph.nodes[result].op in _MAY_HIDE_A_RELU
        elif node.op_type in (_DYNAMIC, "ConvInteger", "MatMulInteger"):
            plain, hides = [*_without_dynamic_rounding(node)], False
        else:
            plain, hides = [node], False
        value_range = quantized[result].value_range if hides and result in quantized else None
        if value_range and value_range[0] == 0 and graph.path(result, Op.CONV):
            plain[-1].output[0] = f"{result}/linear"
            plain += _activation(plain[-1].output[0], result, value_range[1])
        nodes += plain
    del dequantized.graph.node[:], dequantized.graph.value_info[:]
    dequantized.graph.node.extend(nodes)
    for port in (*dequantized.graph.input, *dequantized.graph.output):
        if port.name in to_float:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return dequantized


def _in_float(node: Any, graph: Graph, still_quantized: set[str]) -> Iterator[Any]:
    """Yield the float equivalent of a QLinear operator, with its dequantized constants."""
    sources = [*graph.nodes[node.output[0]].inputs]
    for position, parts in enumerate(operands(node)[:-1]):
        if parts[0] in still_quantized and node.op_type == "QLinearConv":
            sources[position] = f"{node.output[0]}/input"
            yield helper.make_node("DequantizeLinear", parts, [sources[position]])
    for name in graph.nodes[node.output[0]].inputs:
        if value := graph.nodes[name].value:
            yield _constant(name, value())
    kept = {name: value for name, value in attributes(node).items() if name not in _ONLY_IN_8_BITS}
    yield helper.make_node(node.op_type.removeprefix("QLinear"), sources, node.output, **kept)


def _without_dynamic_rounding(node: Any) -> Iterator[Any]:
    """Yield the float equivalent of an operator of dynamic quantization.

    An activation passes unchanged, with a scale of 1 and a zero point of 0. So the nodes that
    follow, which apply both scales, stay right.
    """
    result = node.output[0]
    if node.op_type == _DYNAMIC:
        yield helper.make_node("Identity", node.input, [result])
        yield from map(_constant, node.output[1:], (np.array(1), np.array(0)))
        return
    weights, zero = f"{result}/weights", f"{result}/zero"
    yield helper.make_node("Cast", node.input[1:2], [weights], to=onnx.TensorProto.FLOAT)
    if node.input[3:] and node.input[3]:
        yield helper.make_node("Cast", node.input[3:], [zero], to=onnx.TensorProto.FLOAT)
        yield helper.make_node("Sub", [weights, zero], [weights := f"{weights}/centred"])
    kind = node.op_type.removesuffix("Integer")
    yield helper.make_node(kind, [node.input[0], weights], [result], **attributes(node))


def _activation(source: str, result: str, high: float) -> Iterator[Any]:
    """Yield the ReLU or ReLU6 that a quantizer dropped because a range from 0 implies it."""
    if abs(high - 6) >= 0.05:
        yield helper.make_node("Relu", [source], [result])
        return
    yield helper.make_node("Relu", [source], [f"{result}/positive"])
    yield _constant(f"{result}/six", np.array(6))
    yield helper.make_node("Min", [f"{result}/positive", f"{result}/six"], [result])


def _constant(name: str, value: Array) -> Any:
    stored = numpy_helper.from_array(value.astype(np.float32))
    return helper.make_node("Constant", [], [name], value=stored)
