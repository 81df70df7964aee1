"""Finds the quantized tensors of an ONNX graph, and their ranges."""

from collections import Counter
from typing import Any

import numpy as np

from ssdgate.formats.onnx.dataflow import operands
from ssdgate.graph.graph import Graph, Tensor


def quantized_tensors(model: Any, graph: Graph) -> dict[str, Tensor]:
    """Return the tensors for which an operator gives a single scale and zero point."""
    found = {}
    for node in model.graph.node:
        named: list[tuple[str, ...]] = []
        if node.op_type == "QuantizeLinear":
            named = [(node.output[0], *node.input[1:])]
        elif node.op_type == "DequantizeLinear":
            named = [tuple(node.input)]
        elif node.op_type.startswith("QLinear"):
            named = operands(node)
        for name, *parts in named:
            scale, zero = (*map(graph.constant, parts), None, None)[:2]
            zero = np.zeros(1, np.uint8) if zero is None else zero
            if scale is not None and scale.size == zero.size == 1 and scale.item() > 0:
                quantization_params = float(scale.item()), int(zero.item())
                found[name] = Tensor(name, name, name, None, zero.dtype.name, quantization_params)
    return found


def activation_type(model: Any, graph: Graph) -> str | None:
    """Return the integer type of most of the quantized tensors that the model computes."""
    computed = {name for node in model.graph.node for name in node.output}
    quantized = quantized_tensors(model, graph)
    types = Counter(tensor.dtype for name, tensor in quantized.items() if name in computed)
    return types.most_common(1)[0][0] if types else None


def measured_range(tensor: Tensor | None) -> tuple[float, float] | None:
    """Return the calibrated range, or None if it is symmetric and so hides the real minimum."""
    if tensor is None or not tensor.quantization:
        return None
    symmetric = tensor.dtype == "int8" and not tensor.quantization[1]
    return None if symmetric else tensor.value_range
