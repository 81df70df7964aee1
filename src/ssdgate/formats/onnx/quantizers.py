"""Which tensors of an ONNX graph hold 8-bit codes, and for what range."""

from typing import Any

import numpy as np

from ssdgate.formats.graph import Graph, Tensor
from ssdgate.formats.onnx.dataflow import operands


def coded_tensors(model: Any, graph: Graph) -> dict[str, Tensor]:
    """Those that an operator says how to dequantize, with one scale."""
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
                coding = float(scale.item()), int(zero.item())
                found[name] = Tensor(name, name, name, None, zero.dtype.name, coding)
    return found


def measured_range(tensor: Tensor | None) -> tuple[float, float] | None:
    """A symmetric range does not show where the values that it was calibrated on began."""
    span = tensor.span if tensor else None
    signed = tensor is not None and tensor.dtype == "int8"
    return (
        None if signed and tensor and tensor.quantization and not tensor.quantization[1] else span
    )
