"""A TFLite flatbuffer's main subgraph, with its tables read out."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tflite

from ssdgate.base import limits
from ssdgate.detection.types import Array
from ssdgate.formats.detector import Precision
from ssdgate.graph.graph import Node, Op, Tensor, ops_by_name

POSTPROCESS = "TFLite_Detection_PostProcess"
EDGE_TPU = "edgetpu-custom-op"
COMPILED_FOR = {EDGE_TPU: "the Edge TPU", "ethos-u": "an Ethos-U"}

_OPS = ops_by_name(
    COPY="QUANTIZE DEQUANTIZE CAST RESHAPE SQUEEZE EXPAND_DIMS",
    SHAPE="SHAPE",
    CONV="CONV_2D DEPTHWISE_CONV_2D",
    ADD="ADD",
    SUBTRACT="SUB",
    MULTIPLY="MUL",
    DIVIDE="DIV",
    MINIMUM="MINIMUM REDUCE_MIN",
    MAXIMUM_OF="REDUCE_MAX",
    GREATER="GREATER",
    EXP="EXP",
    SIGMOID="LOGISTIC",
    SOFTMAX="SOFTMAX",
    CONCAT="CONCATENATION PACK",
    TRANSPOSE="TRANSPOSE",
    RESIZE="RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    PAD="PAD PADV2",
    POOL="MEAN AVERAGE_POOL_2D FULLY_CONNECTED",
    SELECT="ARG_MAX WHERE",
    TOP_K="TOPK_V2",
    GATHER="GATHER GATHER_ND",
    SLICE="SLICE STRIDED_SLICE",
    NMS="NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
)
_DTYPES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_SUBGRAPH_OUTPUTS_SLOT, _SUBGRAPH_OPERATORS_SLOT, _MODEL_SIGNATURES_SLOT = 8, 10, 18


class File:
    def __init__(self, content: bytes) -> None:
        self.model = tflite.Model.GetRootAs(content)
        self.main = main = self.model.Subgraphs(0)
        self.inputs, self.outputs = vector(main, "Inputs"), vector(main, "Outputs")
        self.tables = vector(main, "Tensors")
        self.tensors = [_read_tensor(index, table) for index, table in enumerate(self.tables)]
        for position, index in (*enumerate(self.inputs), *enumerate(self.outputs)):
            self.tensors[index] = replace(self.tensors[index], position=position)
        self.codes = vector(self.model, "OperatorCodes")  # of every subgraph
        self.names = names = [_operator_name(code) for code in self.codes]
        self.custom = [
            name for name, code in zip(names, self.codes, strict=True) if code.CustomCode()
        ]
        self.operators = [(names[op.OpcodeIndex()], op) for op in vector(main, "Operators")]
        self._content, self._buffers = content, vector(self.model, "Buffers")
        stored = ((index, self.buffer(table.Buffer())) for index, table in enumerate(self.tables))
        self.constants = {index: values for index, values in stored if len(values)}

    def buffer(self, index: int) -> Array:
        table = self._buffers[index]
        if table.DataLength():
            return np.asarray(table.DataAsNumpy())
        return self._trailing_bytes(table.Offset(), table.Size())

    def options(self, operator: Any) -> bytes:
        if operator.CustomOptionsLength():
            return bytes(operator.CustomOptionsAsNumpy())
        start, size = operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()
        return self._trailing_bytes(start, size).tobytes()

    def _trailing_bytes(self, start: int, size: int) -> Array:
        """Constants may follow the flatbuffer. An offset of 0 or 1 means none."""
        return np.frombuffer(self._content, np.uint8, size if start > 1 else 0, start)

    def nodes(self) -> Iterator[Node]:
        """One node for each tensor."""
        for index in range(len(self.tensors)):
            value = partial(self.value, index) if index in self.constants else None
            yield Node(str(index), Op.OTHER, value=value)
        for name, operator in self.operators:
            inputs = tuple(map(str, vector(operator, "Inputs")))
            for ref in map(str, vector(operator, "Outputs")):
                yield Node(
                    ref,
                    _OPS.get(name, Op.OTHER),
                    inputs,
                    None,
                    ref,
                    self.tensors[int(ref)].label.partition(";")[0],
                    name == "DEPTHWISE_CONV_2D",
                )

    def named_outputs(self) -> dict[str, Tensor]:
        named = {self.tensors[index].label: self.tensors[index] for index in self.outputs}
        for signature in vector(self.model, "SignatureDefs")[:1]:
            for entry in vector(signature, "Outputs"):
                # Some converters leave a signature that points at inner tensors.
                if entry.TensorIndex() not in self.outputs:
                    continue
                tensor = self.tensors[entry.TensorIndex()]
                keyed = replace(tensor, label=entry.Name().decode())
                named[tensor.label] = named[keyed.label] = keyed
        return named

    def needs(self) -> dict[str, bool]:
        # Every interpreter that can be asked has the post-processing operator.
        listed = zip(self.names, self.codes, strict=True)
        return {f"{name} {code.Version()}": False for name, code in listed if name != POSTPROCESS}

    def precision(self) -> Precision:
        quantized = {int(t.ref) for t in self.tensors if t.quantization} - set(self.inputs)
        if quantized - self.constants.keys() or any(n == "FAKE_QUANT" for n, _ in self.operators):
            return Precision.INT8
        if quantized:
            return Precision.DYNAMIC
        has_float16 = any(tensor.dtype == "float16" for tensor in self.tensors)
        return Precision.FLOAT16 if has_float16 else Precision.FLOAT32

    def value(self, index: int) -> Array:
        tensor = self.tensors[index]
        values: Array = self.constants[index]
        shape = [size or 0 for size in tensor.shape or (1,)]
        # Packed and sparse weights are left as bytes.
        if tensor.dtype not in np.sctypeDict or values.view(tensor.dtype).size != math.prod(shape):
            return values
        values = values.view(tensor.dtype).reshape(shape)
        if not tensor.quantization:
            return values
        stored = self.tables[index].Quantization()
        scales = stored.ScaleAsNumpy()
        # Old converters gave a depthwise bias the quantized axis of its kernel.
        quantized = min(stored.QuantizedDimension(), len(shape) - 1)
        along = [-1 if axis == quantized else 1 for axis in range(len(shape))]
        return np.asarray(
            (values.astype(np.float32) - tensor.quantization[1]) * scales.reshape(along)
        )


def vector(table: Any, field: str) -> list[Any]:
    length = getattr(table, f"{field}Length")()
    limits.require_within(limits.GRAPH_NODES, length, "the length of a list in it")
    return [getattr(table, field)(index) for index in range(length)]


def _operator_name(code: Any) -> str:
    if code.CustomCode():
        return str(code.CustomCode().decode())
    return str(tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), f"operator {code.BuiltinCode()}"))


def _read_tensor(index: int, table: Any) -> Tensor:
    dtype, stored = _DTYPES.get(table.Type(), "unknown"), table.Quantization()
    quantization = None
    if stored and stored.ScaleLength() and stored.Scale(0) and "int" in dtype:
        quantization = stored.Scale(0), stored.ZeroPoint(0) if stored.ZeroPointLength() else 0
    sizes = vector(table, "ShapeSignature") or vector(table, "Shape")
    shape = tuple(size if size > 0 else None for size in sizes) or None
    limits.require_tensor_within_limit(vector(table, "Shape"))
    label = (table.Name() or b"").decode(errors="replace")
    return Tensor(str(index), label, str(index), shape, dtype, quantization)


def with_outputs(content: bytes, intermediates: Sequence[str], *, only: bool = False) -> bytes:
    """A copy that also returns `intermediates`, which the interpreter would otherwise overwrite.

    Flatbuffer offsets point forward, so a longer list can be appended with nothing else moved.
    """
    main = tflite.Model.GetRootAs(content).Subgraphs(0)
    outputs = list(
        dict.fromkeys([*([] if only else vector(main, "Outputs")), *map(int, intermediates)])
    )
    field = main._tab.Pos + main._tab.Offset(_SUBGRAPH_OUTPUTS_SLOT)
    patched = bytearray(content + bytes(-len(content) % 4))
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))


def cut_after(content: bytes, intermediates: Sequence[str]) -> bytes:
    """A copy that ends with the last operator which `intermediates` need."""
    patched = bytearray(with_outputs(content, intermediates, only=True))
    model = tflite.Model.GetRootAs(content)
    main = model.Subgraphs(0)
    produced = ({*map(str, vector(operator, "Outputs"))} for operator in vector(main, "Operators"))
    kept = max(
        (n for n, tensors in enumerate(produced, 1) if tensors & {*intermediates}), default=0
    )
    for table, slot, length in (
        (main, _SUBGRAPH_OPERATORS_SLOT, kept),
        (model, _MODEL_SIGNATURES_SLOT, 0),
    ):
        if offset := table._tab.Offset(slot):
            struct.pack_into("<I", patched, table._tab.Vector(offset) - 4, length)
    return bytes(patched)
