"""A quantized TFLite file as a float one, in which every tensor keeps its index."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tflite

from ssdgate.formats.tflite.building import Tables
from ssdgate.formats.tflite.file import File, vector
from ssdgate.graph.graph import Tensor

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT")
MAY_IMPLY_A_RELU = (
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "TRANSPOSE_CONV",
    "FULLY_CONNECTED",
    "ADD",
    "MUL",
)
_ADDED = ("CAST", "RELU", "RELU6")
_SHAPE, _NAME, _SHAPE_SIGNATURE = 0, 3, 7  # slots of a tensor
_INPUTS, _OUTPUTS = 1, 2  # of a subgraph
_BUILTIN_OPTIONS = 4  # of an operator


def float_flatbuffer(content: bytes) -> bytes | None:
    """None if it has packed or sparse weights, or quantized tensors inside a loop."""
    file = File(content)
    main, *others = vector(file.model, "Subgraphs")
    inner = (table.Quantization() for graph in others for table in vector(graph, "Tensors"))
    converted = {index for index, tensor in enumerate(file.tensors) if _is_low_precision(tensor)}
    values = {index: file.value(index) for index in converted & file.constants.keys()}
    if (
        any(stored and stored.ScaleLength() for stored in inner)
        or any(value.dtype.kind != "f" for value in values.values())
        or any(table.Buffer() and table.Sparsity() for table in file.tables)
    ):
        return None
    # The weights of an FP16 file pass through a conversion, whose result becomes the constant.
    folded = [
        operator
        for name, operator in file.operators
        if name in _CONVERSIONS and operator.Inputs(0) in values
    ]
    values |= {operator.Outputs(0): values[operator.Inputs(0)] for operator in folded}

    new = Tables(content)
    buffers = [
        new.old(table) if table.Offset() <= 1 else _buffer(new, file.buffer(index).tobytes())
        for index, table in enumerate(vector(file.model, "Buffers"))
    ]
    tensors = [new.old(table) for table in file.tables]
    for index in sorted(converted | values.keys()):
        if index in values:
            buffers.append(_buffer(new, np.asarray(values[index], "<f4").tobytes()))
        tensors[index] = _float_tensor(
            new, file.tables[index], (len(buffers) - 1) * (index in values)
        )
    kept = [(name, op) for name, op in file.operators if op not in folded]
    operators = [
        produced for name, op in kept for produced in _operators(new, file, tensors, name, op)
    ]
    graph = new.table(
        "SubGraph",
        Tensors=new.vector(tensors),
        Inputs=new.old_field(main, _INPUTS),
        Outputs=new.old_field(main, _OUTPUTS),
        Operators=new.vector(operators),
    )
    added = (new.operator_code(getattr(tflite.BuiltinOperator, name)) for name in _ADDED)
    return new.model([*map(new.old, file.codes), *added], [graph, *map(new.old, others)], buffers)


def _is_low_precision(tensor: Tensor) -> bool:
    return tensor.quantization is not None or tensor.dtype == "float16"


def _buffer(new: Tables, content: bytes) -> int:
    return new.table("Buffer", Data=new.data(content))


def _float_tensor(new: Tables, like: Any, buffer: int = 0) -> int:
    return new.table(
        "Tensor",
        Shape=new.old_field(like, _SHAPE),
        ShapeSignature=new.old_field(like, _SHAPE_SIGNATURE),
        Name=new.old_field(like, _NAME),
        Buffer=buffer,
    )


def _operators(new: Tables, file: File, tensors: list[int], name: str, old: Any) -> Iterator[int]:
    def added(kind: str, source: int, target: int) -> int:
        return new.table(
            "Operator",
            OpcodeIndex=len(file.codes) + _ADDED.index(kind),
            Inputs=new.integers([source]),
            Outputs=new.integers([target]),
        )

    outputs = vector(old, "Outputs")
    if name in _CONVERSIONS:
        yield added("CAST", old.Inputs(0), outputs[0])  # from float to float: a copy
        return
    activation = implied_activation(file.tensors[outputs[0]]) if name in MAY_IMPLY_A_RELU else None
    if not (activation or old.LargeCustomOptionsSize()):
        yield new.old(old)
        return
    if activation:
        tensors.append(_float_tensor(new, file.tables[outputs[0]]))
    custom = file.options(old)
    yield new.table(
        "Operator",
        OpcodeIndex=old.OpcodeIndex(),
        Inputs=new.integers(vector(old, "Inputs")),
        Outputs=new.integers([len(tensors) - 1] if activation else outputs),
        BuiltinOptionsType=old.BuiltinOptionsType(),
        BuiltinOptions=new.old_field(old, _BUILTIN_OPTIONS),
        CustomOptions=new.data(custom) if custom else 0,
    )
    if activation:
        yield added(activation, len(tensors) - 1, outputs[0])


def implied_activation(output: Tensor) -> str | None:
    """Converters drop a ReLU that the range of its tensor implies."""
    if output.value_range is None or output.value_range[0] != 0:
        return None
    return "RELU6" if abs(output.value_range[1] - 6) < 0.05 else "RELU"
