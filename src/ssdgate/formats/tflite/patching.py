"""Patches a TFLite file, and keeps its operator versions, tensor names and labels."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats import edits
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.tflite import ranges
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.file import POSTPROCESS, TF1_ORDER, File
from ssdgate.formats.tflite.host_edits import HOST_EDITS, apply_host_edit
from ssdgate.formats.tflite.metadata_editor import MetadataEditor
from ssdgate.graph.graph import Graph, Op
from ssdgate.sidefiles.ultralytics import packed_fields

# Logits outside this range can be clipped, since their sigmoid is under 0.001 or almost 1.
_USEFUL_LOGITS = (-7.0, 12.0)
_PACKED_NAMES = ("metadata.json", "temp_meta.txt", "meta.txt")
_OPTIONS = {
    "per_class": ("use_regular_nms", bool),
    "iou": ("nms_iou_threshold", float),
    "score_threshold": ("nms_score_threshold", float),
    "cap": ("max_detections", int),
    "class_cap": ("detections_per_class", int),
}


def patch(path: Path, edit: edits.Edit) -> bool | str:
    """Apply one edit to the file.

    An edit of the metadata or of the inputs and outputs returns what it changed, in words. Any
    other edit returns whether it had to guess.
    """
    if isinstance(edit, HOST_EDITS):
        return apply_host_edit(path, edit)
    model, file, guessed = EditableModel(content := path.read_bytes()), File(content), False
    match edit:
        case remedies.SetNms(option, value) if option in _OPTIONS:
            name, kind = _OPTIONS[option]
            model.set_options(**model.options | {name: kind(value)})
            update_output_shapes(model)
        case edits.SetCoder(coder) if not model.operators(POSTPROCESS):
            editor = MetadataEditor(model)
            editor.set_coder(coder)
            editor.save()
        case edits.SetCoder(coder):
            set_coder(model, coder)
        case remedies.SetScoreConverter(converter):
            _set_score_activation(model, Graph(file.nodes()), converter)
        case edits.StateActivations(placeholders):
            guessed = ranges.restore_activations(model, file, placeholders=placeholders)
        case edits.SetRanges(measured, sigmoid_heads):
            logits = Graph(file.nodes()).after_layers(sigmoid_heads)
            useful = {int(n): _useful_range(r) if n in logits else r for n, r in measured.items()}
            ranges.set_ranges(model, useful)
        case edits.InFloat(layers):
            graph = Graph(file.nodes())
            ranges.restore_activations(model, file, placeholders=False)
            tensors = graph.after_layers(layers) if layers else graph.nodes
            ranges.convert_to_float(model, {*map(int, tensors)})
        case remedies.DecodeInFloat():
            ranges.decode_in_float(model, {*map(int, decoding_nodes(Graph(file.nodes())))})
        case edits.StoreFields(fields):
            _store_fields(model, {**packed_fields(path), **fields})
        case _:
            raise CannotError("That cannot be changed in a TFLite file.")
    path.write_bytes(model.pack())
    return guessed


def _store_fields(model: EditableModel, fields: Mapping[str, Any]) -> None:
    """Pack the fields with the model. Before it used JSON, Ultralytics stored a Python literal."""
    name = next((name for name in model.packed_files if name in _PACKED_NAMES), _PACKED_NAMES[0])
    model.packed_files[name] = (json.dumps(fields) if "json" in name else repr(fields)).encode()


def _useful_range(logits: edits.ValueRange) -> edits.ValueRange:
    return max(logits[0], _USEFUL_LOGITS[0]), min(logits[1], _USEFUL_LOGITS[1])


def update_output_shapes(model: EditableModel) -> None:
    """Match the outputs' stored shapes to the NMS options. Some hosts allocate by those shapes."""
    if (options := model.options).get("use_regular_nms"):
        # Regular NMS writes one row for each detection, and would leave any further rows unset.
        model.set_options(**(options := options | {"max_classes_per_detection": 1}))
    slots = options["max_detections"] * options["max_classes_per_detection"]
    shapes = {"boxes": [1, slots, 4], "classes": [1, slots], "scores": [1, slots], "count": [1]}
    for tensor, role in zip(model.postprocess.outputs, TF1_ORDER, strict=True):
        quantized = (op.outputs[0] for op in model.operators("QUANTIZE") if op.inputs == [tensor])
        for output in (model.tensors[index] for index in (tensor, *quantized)):
            output.shape, output.shapeSignature = shapes[role], None
    ranges.set_output_ranges(model)


def set_coder(model: EditableModel, coder: BoxCoder) -> None:
    inputs, anchors = model.postprocess.inputs, coder.anchors.astype(np.float32)
    if model.is_quantized(inputs[0]):  # The anchors must have the type of the box offsets.
        scale, zero = edits.quantization_params((float(anchors.min()), float(anchors.max())))
        inputs[2] = model.add_quantized("anchors", anchors, "uint8", np.array(scale), zero=zero)
    else:
        inputs[2] = model.add_constant("anchors", anchors)
    scales = zip("yxhw", coder.scales.reshape(-1, 4)[0].tolist(), strict=True)
    model.set_options(**model.options | {f"{axis}_scale": float(f"{s:.6g}") for axis, s in scales})


def score_activation(model: EditableModel, converter: str, logits: int, scores: int) -> object:
    version = 1 + (model.dtype(logits) == "int8")
    if converter == "sigmoid":
        return model.operator("LOGISTIC", [logits], [scores], version=version)
    options = "SoftmaxOptions"
    return model.operator("SOFTMAX", [logits], [scores], version=version, options=options, beta=1.0)


def _set_score_activation(model: EditableModel, graph: Graph, converter: str | None) -> None:
    operator, operators = model.postprocess, model.main.operators
    found = graph.path(str(operator.inputs[1]), Op.SIGMOID, Op.SOFTMAX)[-1:]
    if not found:
        if not converter or model.is_quantized(operator.inputs[1]):
            raise CannotError("It has no sigmoid or softmax on its scores, and none can be added.")
        logits, operator.inputs[1] = operator.inputs[1], model.add_like(operator.inputs[1])
        added = score_activation(model, converter, logits, operator.inputs[1])
        operators.insert(operators.index(operator), added)
        return
    last = model.producer(int(found[0].name))
    earlier = graph.nodes[graph.copied_from(found[0].inputs[0])[-1]]
    logits = int(earlier.inputs[0]) if earlier.op in (Op.SIGMOID, Op.SOFTMAX) else last.inputs[0]
    if model.shape(logits) != model.shape(last.outputs[0]):
        raise CannotError("Its scores are reshaped between their two activation functions.")
    kept = "sigmoid" if earlier.op is Op.SIGMOID else "softmax"
    replacement = score_activation(model, converter or kept, logits, last.outputs[0])
    operators[operators.index(last)] = replacement
