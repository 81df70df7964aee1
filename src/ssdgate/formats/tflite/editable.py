"""A TFLite model that can be edited and saved, built on the generated schema classes.

Those classes ship only with LiteRT and TensorFlow, so only the converter child imports this module.
"""

import copy
import io
import zipfile
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

from ssdgate.base import limits
from ssdgate.base.errors import CannotError
from ssdgate.detection.types import Array
from ssdgate.formats.edits import ValueRange, quantization_params
from ssdgate.formats.tflite.file import POSTPROCESS, File

_SCHEMA_PACKAGE = "ai_edge_litert"
if find_spec("tensorflow") and not find_spec(_SCHEMA_PACKAGE):
    _SCHEMA_PACKAGE = "tensorflow.lite.python"
schema: Any = import_module(f"{_SCHEMA_PACKAGE}.schema_py_generated")
# What a converter records about the file that it wrote, which is not true of another file.
_CONVERTER_ENTRIES = (b"min_runtime_version", b"CONVERSION_METADATA", b"reduced_precision_support")
_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


class EditableModel:
    """A model whose tensors are identified by index. The indices are valid until `pack`."""

    def __init__(self, content: bytes) -> None:
        self.root = schema.ModelT.InitFromPackedBuf(bytearray(content), 0)
        self.main = self.root.subgraphs[0]
        self.tensors, self.packed_files = self.main.tensors, _packed_files(content)
        file = File(content)
        self._values = {index: file.value(index) for index in file.constants}
        for index, buffer in enumerate(self.root.buffers):  # Some are stored after the flatbuffer.
            buffer.data, buffer.offset, buffer.size = file.buffer(index), 0, 0
        for part in (self.main, *self.main.operators):
            part.inputs, part.outputs = _int_list(part.inputs), _int_list(part.outputs)
        for operator, (_, stored) in zip(self.main.operators, file.operators, strict=True):
            if options := file.options(stored):
                operator.customOptions = np.frombuffer(options, np.uint8)
                operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0

    def kind(self, operator: Any) -> str:
        code = self.root.operatorCodes[operator.opcodeIndex]
        builtin = _NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "")
        return str(code.customCode.decode()) if code.customCode else builtin

    def operators(self, *kinds: str) -> list[Any]:
        return [operator for operator in self.main.operators if self.kind(operator) in kinds]

    def producer(self, tensor: int) -> Any:
        return next((op for op in self.main.operators if tensor in op.outputs), None)

    def dtype(self, tensor: int) -> str:
        return str(_DTYPES[self.tensors[tensor].type])

    def shape(self, tensor: int) -> list[int]:
        return _int_list(self.tensors[tensor].shape)

    def value(self, tensor: int) -> Array | None:
        """Return a constant's dequantized values, or None if the tensor is not a constant."""
        return self._values.get(tensor)

    def is_quantized(self, tensor: int) -> bool:
        stored = self.tensors[tensor].quantization if tensor >= 0 else None
        return bool(stored and stored.scale is not None and "int" in self.dtype(tensor))

    @property
    def postprocess(self) -> Any:
        if not (found := self.operators(POSTPROCESS)):
            raise CannotError(f"It has no {POSTPROCESS} operator to change.")
        return found[0]

    @property
    def options(self) -> dict[str, Any]:
        return dict(flexbuffers.Loads(bytes(self.postprocess.customOptions)))

    def set_options(self, **options: Any) -> None:
        # OpenCV reads only values of 32 bits, and one number that needs 64 would widen them all.
        floats = {k: float(np.float32(v)) for k, v in options.items() if isinstance(v, float)}
        self.postprocess.customOptions = np.array(flexbuffers.Dumps(options | floats), np.uint8)

    def add_tensor(self, name: str, shape: Sequence[int], dtype: str = "float32") -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name.encode(), [*shape]
        tensor.type = getattr(schema.TensorType, dtype.upper())
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_like(self, other: int, dtype: str = "float32") -> int:
        """Add a tensor with the name and shape of `other`."""
        index = self.add_tensor("", self.shape(other), dtype)
        self.tensors[index].name = self.tensors[other].name
        self.tensors[index].shapeSignature = self.tensors[other].shapeSignature
        return index

    def add_constant(self, name: str, stored: Array) -> int:
        index = self.add_tensor(name, stored.shape, stored.dtype.name)
        self.tensors[index].buffer, self._values[index] = self.add_buffer(stored.tobytes()), stored
        return index

    def add_quantized(
        self, name: str, values: Array, dtype: str, scale: Array, *, zero: int = 0, axis: int = 0
    ) -> int:
        """Add a quantized constant. If there are several scales, they run along `axis`."""
        along = scale.reshape([-1 if n == axis else 1 for n in range(values.ndim)])
        rounded, bounds = np.rint(values.astype(float) / along + zero), np.iinfo(dtype)
        index = self.add_constant(name, np.clip(rounded, bounds.min, bounds.max).astype(dtype))
        self.set_quantization(index, scale, zero, axis)
        self._values[index] = values
        return index

    def add_buffer(self, content: bytes) -> int:
        (buffer := schema.BufferT()).data = np.frombuffer(content, np.uint8)
        self.root.buffers.append(buffer)
        return len(self.root.buffers) - 1

    def set_quantization(self, tensor: int, scale: Any, zero: int, axis: int = 0) -> None:
        stored = self.tensors[tensor].quantization = schema.QuantizationParametersT()
        stored.scale = np.atleast_1d(scale).astype(np.float32)
        stored.zeroPoint, stored.quantizedDimension = [zero] * len(stored.scale), axis

    def set_range(self, tensor: int, value_range: ValueRange) -> None:
        lowest = np.iinfo(self.dtype(tensor)).min
        self.set_quantization(tensor, *quantization_params(value_range, lowest))

    def operator(
        self,
        kind: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        version: int = 1,
        options: str = "",
        **fields: Any,
    ) -> Any:
        """Return a new operator for the caller to insert. `fields` go in its `options` table."""
        operator, code = schema.OperatorT(), schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), version
        code.customCode = kind.encode() if kind == POSTPROCESS else None
        self.root.operatorCodes.append(code)
        operator.opcodeIndex = len(self.root.operatorCodes) - 1
        operator.inputs, operator.outputs = [*inputs], [*outputs]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            vars(operator.builtinOptions).update(fields)
        return operator

    def set_version(self, operator: Any, version: int) -> None:
        self.root.operatorCodes.append(copy.copy(self.root.operatorCodes[operator.opcodeIndex]))
        operator.opcodeIndex = len(self.root.operatorCodes) - 1
        self.root.operatorCodes[-1].version = version

    def get_metadata(self, name: bytes) -> bytes:
        entry = next((entry for entry in self.root.metadata or () if entry.name == name), None)
        return bytes(self.root.buffers[entry.buffer].data.tobytes()) if entry else b""

    def set_metadata(self, name: bytes, content: bytes) -> None:
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, self.add_buffer(content)
        self.root.metadata = [*(e for e in self.root.metadata or () if e.name != name), entry]

    def copy_metadata(self, old: "EditableModel") -> None:
        """Copy the metadata and the packed files of the model that this one replaces."""
        for entry in old.root.metadata or ():
            if entry.name not in _CONVERTER_ENTRIES:
                self.set_metadata(entry.name, old.get_metadata(entry.name))
        self.packed_files |= old.packed_files

    def pack(self) -> bytes:
        """Return the file, without what no output needs. The model cannot be used afterwards."""
        self._prune()
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.root.Pack(builder), b"TFL3")
        file = io.BytesIO(bytes(builder.Output()))
        for name, content in self.packed_files.items():
            with zipfile.ZipFile(file, "a") as archive:
                archive.writestr(zipfile.ZipInfo(name), content)
        return file.getvalue()

    def _prune(self) -> None:
        main, root = self.main, self.root
        needed, kept = {*main.inputs, *main.outputs}, list[Any]()
        for operator in reversed(main.operators):
            if needed.intersection(operator.outputs) or not operator.outputs:
                kept.insert(0, operator)
                needed.update(operator.inputs, operator.outputs, _int_list(operator.intermediates))
        place = {old: new for new, old in enumerate(sorted(needed - {-1}))} | {-1: -1}
        main.tensors, main.operators = [self.tensors[old] for old in place if old >= 0], kept
        for part in (main, *kept):
            part.inputs, part.outputs = ([place[n] for n in s] for s in (part.inputs, part.outputs))
        for operator in (operator for operator in kept if operator.intermediates is not None):
            operator.intermediates = [place[n] for n in operator.intermediates]
        for signature in (s for s in root.signatureDefs or () if not s.subgraphIndex):
            for entry in (*signature.inputs, *signature.outputs):
                entry.tensorIndex = place[entry.tensorIndex]
        codes: dict[tuple[str, int], Any] = {}
        operators = [operator for graph in root.subgraphs for operator in graph.operators or ()]
        for operator in operators:
            code = root.operatorCodes[operator.opcodeIndex]
            codes.setdefault(key := (self.kind(operator), code.version), code)
            operator.key = key
        for operator in operators:
            operator.opcodeIndex = [*codes].index(operator.key)
        root.operatorCodes = [*codes.values()]
        holders = [*(t for g in root.subgraphs for t in g.tensors or ()), *(root.metadata or ())]
        used = {holder.buffer for holder in holders} | {*_int_list(root.metadataBuffer)}
        for index, buffer in enumerate(root.buffers):
            buffer.data = buffer.data if index in used and len(buffer.data) else None


def _int_list(indices: Any) -> list[int]:
    return [] if indices is None else [int(index) for index in indices]


def _packed_files(content: bytes) -> dict[str, bytes]:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.SIDE_FILE_BYTES:
            raise CannotError("The files packed with it are too large. Write its metadata again.")
        return {name: archive.read(name) for name in archive.namelist()}
