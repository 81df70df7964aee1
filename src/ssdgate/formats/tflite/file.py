"""Reads the tensors, operators and constants of a TFLite file's main subgraph."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tflite

from ssdgate.base import limits
from ssdgate.base.tolerances import Precision
from ssdgate.detection.types import Array
from ssdgate.formats.tflite.schemas import Model, OperatorCode, SubGraph
from ssdgate.formats.tflite.tables import Table
from ssdgate.graph.graph import Node, Op, Tensor, ops_by_name

POSTPROCESS = "TFLite_Detection_PostProcess"
TF1_ORDER = ("boxes", "classes", "scores", "count")  # also that of the POSTPROCESS operator
TF2_ORDER = ("scores", "boxes", "count", "classes")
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
    SLICE="SLICE STRIDED_SLICE SPLIT_V",
    NMS="NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
)
_DTYPES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}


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
        """Return data that is stored after the flatbuffer. A `start` of 0 or 1 means none."""
        return np.frombuffer(self._content, np.uint8, size if start > 1 else 0, start)

    def nodes(self) -> Iterator[Node]:
        """Yield a graph node for each tensor, then one for each operator's output to replace it."""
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
                # Some converters leave a signature that points at intermediate tensors.
                if entry.TensorIndex() not in self.outputs:
                    continue
                tensor = self.tensors[entry.TensorIndex()]
                keyed = replace(tensor, label=entry.Name().decode())
                named[tensor.label] = named[keyed.label] = keyed
        return named

    def needs(self) -> dict[str, bool]:
        """Return the operator versions to look up. Every interpreter has the POSTPROCESS one."""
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
        """Return a constant, dequantized. Packed and sparse weights are returned as bytes."""
        tensor = self.tensors[index]
        values: Array = self.constants[index]
        shape = [size or 0 for size in tensor.shape or (1,)]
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
    limits.require_within(limits.GRAPH_NODES, length, "the length of one of its lists")
    return [getattr(table, field)(index) for index in range(length)]


def _operator_name(code: Any) -> str:
    if code.CustomCode():
        return str(code.CustomCode().decode())
    # Some quantizers fill in only the newer field, which `BuiltinCode` ignores for old operators.
    stored = OperatorCode(code._tab)
    number = max(stored.builtin_code or 0, stored.deprecated_builtin_code or 0)
    return str(tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}"))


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


def with_outputs(content: bytes, intermediates: Sequence[str]) -> bytes:
    """Return a copy that also outputs `intermediates`, which the interpreter would overwrite.

    The copy is patched in place, so that the runtime sees every other byte as it is in the file.
    """
    main = _main_subgraph(patched := bytearray(content))
    main.replace_in_place("outputs", [*dict.fromkeys(map(int, [*main.outputs, *intermediates]))])
    return bytes(patched)


def cut_after(content: bytes, intermediates: Sequence[str]) -> bytes:
    """Return a copy that outputs only `intermediates`, and stops once it has computed them."""
    main = _main_subgraph(patched := bytearray(content))
    outputs = dict.fromkeys(map(int, intermediates))
    needed = (n for n, op in enumerate(main.operators, 1) if outputs.keys() & {*op.outputs})
    main.truncate_in_place("operators", max(needed, default=0))
    main.replace_in_place("outputs", [*outputs])
    Model.read(patched).truncate_in_place("signature_defs", 0)
    return bytes(patched)


def _main_subgraph(content: bytearray) -> Table:
    return SubGraph(tflite.Model.GetRootAs(content).Subgraphs(0)._tab)
