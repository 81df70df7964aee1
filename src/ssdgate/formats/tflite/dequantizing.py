"""Converts a quantized TFLite file to a float one, in which every tensor keeps its index."""

from collections.abc import Iterator

import numpy as np
import tflite

from ssdgate.formats.tflite.file import File, vector
from ssdgate.formats.tflite.schemas import Buffer, Model, Operator, operator_code
from ssdgate.formats.tflite.tables import Table
from ssdgate.graph.graph import Tensor

MAY_IMPLY_A_RELU = (
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "TRANSPOSE_CONV",
    "FULLY_CONNECTED",
    "ADD",
    "MUL",
)
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "FAKE_QUANT")
_ADDED_OPERATORS = ("CAST", "RELU", "RELU6")


def float_flatbuffer(content: bytes) -> bytes | None:
    """Return the dequantized model.

    Return None if the file has packed or sparse weights, or quantized tensors inside a loop.
    """
    file, model = File(content), Model.read(content)
    subgraphs = vector(file.model, "Subgraphs")
    inner = (table.Quantization() for graph in subgraphs[1:] for table in vector(graph, "Tensors"))
    converted = {n for n, t in enumerate(file.tensors) if t.quantization or t.dtype == "float16"}
    values = {index: file.value(index) for index in converted & file.constants.keys()}
    if (
        any(stored and stored.ScaleLength() for stored in inner)
        or any(value.dtype.kind != "f" for value in values.values())
        or any(table.Buffer() and table.Sparsity() for table in file.tables)
    ):
        return None
    # The weights of an FP16 file pass through a conversion, whose result becomes the constant.
    folded = [op for name, op in file.operators if name in _CONVERSIONS and op.Inputs(0) in values]
    values |= {operator.Outputs(0): values[operator.Inputs(0)] for operator in folded}

    # Data that follows the flatbuffer is found by its position in the file, which is about to move.
    buffers = [
        Buffer(data=file.buffer(index)) if stored.Offset() > 1 else model.buffers[index]
        for index, stored in enumerate(vector(file.model, "Buffers"))
    ]
    main, *others = model.subgraphs
    tensors = [*main.tensors]
    for index in sorted(converted | values.keys()):
        tensors[index] = _float_tensor(tensors[index])
        if index in values:
            tensors[index].buffer = len(buffers)
            buffers.append(Buffer(data=np.ravel(values[index]).astype("<f4").view(np.uint8)))
    operators = [
        replacement
        for index, operator in enumerate(main.operators)
        if file.operators[index][1] not in folded
        for replacement in _float_operators(file, index, operator, tensors)
    ]
    main = main.with_only("inputs", "outputs", tensors=tensors, operators=operators)
    added = (operator_code(getattr(tflite.BuiltinOperator, name)) for name in _ADDED_OPERATORS)
    model = Model(
        version=3,
        operator_codes=[*model.operator_codes, *added],
        subgraphs=[main, *others],
        buffers=buffers,
    )
    return model.pack(b"TFL3", content)


def implied_activation(output: Tensor) -> str | None:
    """Return the ReLU that a tensor's range implies. Converters drop such a ReLU."""
    if output.value_range is None or output.value_range[0] != 0:
        return None
    return "RELU6" if abs(output.value_range[1] - 6) < 0.05 else "RELU"


def _float_tensor(tensor: Table) -> Table:
    return tensor.with_only("shape", "shape_signature", "name")


def _float_operators(file: File, index: int, old: Table, tensors: list[Table]) -> Iterator[Table]:
    """Yield the operators that replace `old`, and append to `tensors` any that they need."""

    def added(kind: str, source: int) -> Table:
        code = len(file.codes) + _ADDED_OPERATORS.index(kind)
        return Operator(opcode_index=code, inputs=[source], outputs=old.outputs[:1])

    name, stored = file.operators[index]
    if name in _CONVERSIONS:
        yield added("CAST", old.inputs[0])  # From float to float, this is a copy.
        return
    activation = name in MAY_IMPLY_A_RELU and implied_activation(file.tensors[old.outputs[0]])
    if not (activation or stored.LargeCustomOptionsSize()):
        yield old
        return
    new = old.with_only(
        "opcode_index", "inputs", "outputs", "builtin_options_type", "builtin_options"
    )
    if options := file.options(stored):
        new.custom_options = np.frombuffer(options, np.uint8)
    if activation:
        new.outputs = [len(tensors)]
        tensors.append(_float_tensor(tensors[old.outputs[0]]))
    yield new
    if activation:
        yield added(activation, new.outputs[0])
