"""TFLite flatbuffers."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers

from ssdgate.detection.types import Array, Nms
from ssdgate.findings import ArtifactError, cannot_run
from ssdgate.formats.artifact import Detector, HeadTaps, ImageInput, Outputs, Precision, Tensor
from ssdgate.formats.graph import Graph, Node, Op, op_table
from ssdgate.formats.graph_outputs import Wiring, score_converter, trace_outputs
from ssdgate.formats.image_input import find_image_input
from ssdgate.formats.kernels import read_kernels

POSTPROCESS = "TFLite_Detection_PostProcess"

_OPS = op_table(
    COPY="QUANTIZE DEQUANTIZE CAST RESHAPE SQUEEZE EXPAND_DIMS",
    SHAPE="SHAPE",
    CONV="CONV_2D DEPTHWISE_CONV_2D",
    ADD="ADD",
    SUBTRACT="SUB",
    MULTIPLY="MUL",
    DIVIDE="DIV",
    MINIMUM="MINIMUM",
    GREATER="GREATER",
    EXP="EXP",
    SIGMOID="LOGISTIC",
    SOFTMAX="SOFTMAX",
    CONCAT="CONCATENATION PACK",
    TRANSPOSE="TRANSPOSE",
    RESIZE="RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    NMS="NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
)
_DTYPES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_SUBGRAPH_OUTPUTS_SLOT = 8


def is_tflite(head: bytes, path: Path) -> bool:
    return head[4:8] == b"TFL3"


def read(path: Path) -> Detector:
    file = _File(path.read_bytes())
    if any(name == "edgetpu-custom-op" for name, _ in file.operators):
        raise cannot_run("It was not checked: it is compiled for the Edge TPU, not for a CPU.")
    graph = Graph(file.nodes())
    image = find_image_input(graph, [file.tensors[index] for index in file.inputs])
    operator = next((op for name, op in file.operators if name == POSTPROCESS), None)
    if operator is None:
        wiring = trace_outputs(graph, file.named_outputs())
    else:
        wiring = _postprocess_wiring(file, graph, operator)
    taps = [int(tensor.ref) for tensor in wiring.heads.tensors.values()] if wiring.heads else []

    def files() -> dict[str, bytes]:
        content = path.read_bytes()
        return {"model": content, "tapped": _with_outputs(content, taps)}

    return Detector(
        runtime="tflite",
        files=files,
        precision=file.precision(),
        kernels=lambda: read_kernels(graph, _kernel_layout),
        head_ranges=_head_ranges(file, graph, wiring.heads),
        input=replace(image, calibrated=_calibrated(file, graph, image)),
        outputs=wiring.outputs,
        heads=wiring.heads,
        nms=wiring.nms,
        nms_op=wiring.nms_op,
    )


class _File:
    """The main subgraph, with its tables read out."""

    def __init__(self, content: bytes) -> None:
        self.model = tflite.Model.GetRootAs(content)
        self.main = main = self.model.Subgraphs(0)
        self.inputs, self.outputs = _vector(main, "Inputs"), _vector(main, "Outputs")
        self.tables = _vector(main, "Tensors")
        self.tensors = [_describe(index, table) for index, table in enumerate(self.tables)]
        for position, index in (*enumerate(self.inputs), *enumerate(self.outputs)):
            self.tensors[index] = replace(self.tensors[index], position=position)
        names = [_operator_name(code) for code in _vector(self.model, "OperatorCodes")]
        self.operators = [(names[op.OpcodeIndex()], op) for op in _vector(main, "Operators")]
        buffers = _vector(self.model, "Buffers")
        self.constants = {
            index: buffers[table.Buffer()].DataAsNumpy()
            for index, table in enumerate(self.tables)
            if buffers[table.Buffer()].DataLength()
        }

    def nodes(self) -> Iterator[Node]:
        """One node for each tensor."""
        for index in range(len(self.tensors)):
            value = partial(self._value, index) if index in self.constants else None
            yield Node(str(index), Op.OTHER, value=value)
        for name, operator in self.operators:
            inputs = tuple(map(str, _vector(operator, "Inputs")))
            for ref in map(str, _vector(operator, "Outputs")):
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
        for signature in _vector(self.model, "SignatureDefs")[:1]:
            for entry in _vector(signature, "Outputs"):
                tensor = self.tensors[entry.TensorIndex()]
                keyed = replace(tensor, label=entry.Name().decode())
                named[tensor.label] = named[keyed.label] = keyed
        return named

    def precision(self) -> Precision:
        quantized = {int(t.ref) for t in self.tensors if t.quantization} - set(self.inputs)
        if quantized - self.constants.keys() or any(n == "FAKE_QUANT" for n, _ in self.operators):
            return Precision.INT8
        if quantized:
            return Precision.DYNAMIC
        halves = any(tensor.dtype == "float16" for tensor in self.tensors)
        return Precision.FLOAT16 if halves else Precision.FLOAT32

    def _value(self, index: int) -> Array:
        tensor = self.tensors[index]
        values: Array = self.constants[index]
        shape = [side or 0 for side in tensor.shape or (1,)]
        # Packed and sparse weights are left as bytes.
        if tensor.dtype not in np.sctypeDict or values.view(tensor.dtype).size != math.prod(shape):
            return values
        values = values.view(tensor.dtype).reshape(shape)
        if not tensor.quantization:
            return values
        stored = self.tables[index].Quantization()
        scales = stored.ScaleAsNumpy()
        along = [-1 if axis == stored.QuantizedDimension() else 1 for axis in range(len(shape))]
        return np.asarray(
            (values.astype(np.float32) - tensor.quantization[1]) * scales.reshape(along)
        )


def _vector(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(i) for i in range(getattr(table, f"{field}Length")())]


def _operator_name(code: Any) -> str:
    if code.CustomCode():
        return str(code.CustomCode().decode())
    return str(tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), "UNKNOWN"))


def _describe(index: int, table: Any) -> Tensor:
    dtype, stored = _DTYPES.get(table.Type(), "unknown"), table.Quantization()
    quantization = None
    if stored and stored.ScaleLength() and stored.Scale(0) and "int" in dtype:
        quantization = stored.Scale(0), stored.ZeroPoint(0) if stored.ZeroPointLength() else 0
    sizes = _vector(table, "ShapeSignature") or _vector(table, "Shape")
    shape = tuple(size if size > 0 else None for size in sizes) or None
    label = (table.Name() or b"").decode(errors="replace")
    return Tensor(str(index), label, str(index), shape, dtype, quantization)


def _postprocess_wiring(file: _File, graph: Graph, operator: Any) -> Wiring:
    options = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes())
    encodings, scores, anchors = (file.tensors[index] for index in _vector(operator, "Inputs"))
    # The model's outputs come in any order, but the operator's own are always in this one.
    roles = ("boxes", "classes", "scores", "count")
    ports = dict(zip(map(str, _vector(operator, "Outputs")), roles, strict=True))
    tensors = {}
    for index in file.outputs:
        node = graph.nodes[str(index)]
        source = node.inputs[0] if node.op is Op.COPY else node.name
        if source in ports:
            tensors[ports[source]] = file.tensors[index]
    if missing := [role for role in roles if role not in tensors]:
        raise ArtifactError(
            f"It does not return the {' and '.join(missing)} that {POSTPROCESS} computes.",
            fix=f"Convert it with all four outputs: {POSTPROCESS}, :1, :2 and :3.",
        )
    regular, classes = bool(options.get("use_regular_nms")), int(options["num_classes"])
    outputs = Outputs(
        tensors=tensors,
        class_base=0,
        classes=classes,
        rows_per_detection=1 if regular else max(int(options["max_classes_per_detection"]), 1),
        source=f"the ports of {POSTPROCESS}",
    )
    heads = HeadTaps(
        tensors={"scores": scores, "encodings": encodings, "anchors": anchors},
        converter=score_converter(graph, scores.node),
        classes=classes,
        scales=tuple(float(options[f"{axis}_scale"]) for axis in "yxhw"),
    )
    nms = Nms(
        per_class=regular,
        iou=float(options["nms_iou_threshold"]),
        score_threshold=max(float(options["nms_score_threshold"]), 0.0),
        cap=int(options["max_detections"]),
        class_cap=int(options.get("detections_per_class", 100)) if regular else None,
    )
    return Wiring(outputs, heads, nms, POSTPROCESS)


def _calibrated(file: _File, graph: Graph, image: ImageInput) -> tuple[float, float] | None:
    """The range of the input's quantizer, which a float input has one operator further on."""
    nearby = [
        name for name in graph.consumers[image.tensor.node] if graph.nodes[name].op is Op.COPY
    ]
    spans = map(_span, (image.tensor, *(file.tensors[int(name)] for name in nearby)))
    return next(filter(None, spans), None)


def _head_ranges(
    file: _File, graph: Graph, heads: HeadTaps | None
) -> tuple[tuple[float, float], ...] | None:
    if heads is None or "encodings" not in heads.tensors:
        return None
    paths = [graph.path(heads.tensors[role].node, Op.CONV) for role in ("encodings", "scores")]
    spans = [span for path in paths if path and (span := _span(file.tensors[int(path[-1].name)]))]
    return tuple(spans) if len(spans) == 2 else None


def _span(tensor: Tensor) -> tuple[float, float] | None:
    if not tensor.quantization or tensor.dtype not in ("uint8", "int8"):
        return None
    (scale, zero), limits = tensor.quantization, np.iinfo(tensor.dtype)
    return (limits.min - zero) * scale, (limits.max - zero) * scale


def _kernel_layout(stored: Array, conv: Node) -> Array:
    return stored.transpose(3, 1, 2, 0) if conv.depthwise else stored


def _with_outputs(content: bytes, taps: list[int]) -> bytes:
    """A copy that also returns `taps`, which the interpreter would otherwise overwrite.

    Flatbuffer offsets point forward, so a longer list can be appended with nothing else moved.
    """
    main = tflite.Model.GetRootAs(content).Subgraphs(0)
    outputs = list(dict.fromkeys([*_vector(main, "Outputs"), *taps]))
    field = main._tab.Pos + main._tab.Offset(_SUBGRAPH_OUTPUTS_SLOT)
    patched = bytearray(content + bytes(-len(content) % 4))
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))
