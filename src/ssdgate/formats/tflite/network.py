"""Converts a source's network to float TFLite. Exports to TFLite and OpenVINO start from it."""

import ast
import contextlib
import json
import math

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.types import Array
from ssdgate.formats.export_job import ExportJob, Source
from ssdgate.formats.tflite import ranges
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.patching import score_activation

INPUT = "normalized_input_image_tensor"
RAW_OUTPUTS = ("raw_outputs/box_encodings", "raw_outputs/class_predictions")


def float_network(
    source: Source, takes: Scaling, channels: str, *, logits: bool = False
) -> EditableModel:
    """Return a model that maps an NHWC image to box offsets (y first) and scores."""
    if source.format == "tflite":
        model = _without_postprocessing(source)
        own, order = source.spec.scaling.value, source.spec.channels.value
    elif source.format == "onnx":
        from ssdgate.formats.onnx import cutting, to_tflite  # imports ONNX

        model, order = to_tflite.converted(cutting.ssd_network(source)), source.spec.channels.value
        own = source.spec.input.own_scaling or source.spec.scaling.value
        _as_rows(model)
    else:
        from ssdgate.formats.tensorflow.cutting import float_flatbuffer  # imports TensorFlow

        model, own, order = EditableModel(float_flatbuffer(source)), source.network_scaling, "rgb"
    model.root.signatureDefs, model.root.metadata, model.packed_files = None, None, {}
    _join_boxes_as_rows(model)
    if source.x_first:
        _put_y_first(model)
    _set_score_activation(model, source, logits)
    _adapt_input(model, takes, own, reverse=channels != order)
    names = (INPUT if takes.is_close(own) else "image", *RAW_OUTPUTS)
    for tensor, name in zip((*model.main.inputs, *model.main.outputs), names, strict=True):
        model.tensors[tensor].name = name.encode()
    return EditableModel(model.pack())


def whole_model(job: ExportJob, takes: Scaling) -> EditableModel:
    """Return the whole source in float, with the input that the job asks for."""
    source, own = job.source, job.source.spec
    if source.format == "onnx":
        from ssdgate.formats.onnx import cutting, to_tflite  # imports ONNX

        # Ultralytics reads the boxes of a TFLite file as normalized, and those of others as pixels.
        normalized = job.spec.box_units.value == "shares" if job.replaces else source.exporter_info
        in_pixels = own.box_units.value == "pixels"
        network = cutting.whole_network(source, normalize_boxes=normalized and in_pixels)
        model, layout = to_tflite.converted(network), "NHWC"
        if source.exporter_info:
            stored = {entry.key: _literal(entry.value) for entry in network.metadata_props}
            model.packed_files["metadata.json"] = json.dumps(stored, default=str).encode()
    else:
        model, layout = EditableModel(source.path.read_bytes()), own.layout
        model.root.signatureDefs = None
        ranges.convert_to_float(model, range(len(model.tensors)))
    name = model.tensors[model.main.inputs[0]].name
    if layout != "NHWC":
        _prepend_transpose(model, [0, 3, 1, 2])
    reverse = bool(job.replaces) and job.spec.channels.value != own.channels.value
    _adapt_input(model, takes, own.scaling.value, reverse=reverse)
    if job.spec.layout != "NHWC":
        _prepend_transpose(model, [0, 2, 3, 1])
    model.tensors[model.main.inputs[0]].name = name
    return EditableModel(model.pack())


def _literal(text: str) -> object:
    """Return the value that Ultralytics stored as text in an ONNX file's metadata."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _adapt_input(model: EditableModel, takes: Scaling, own: Scaling, *, reverse: bool) -> None:
    if not takes.is_close(own):
        needed = takes.inverse.then(own)
        _prepend_operator(model, "MUL", 1 / np.array(needed.std, "f"))
        _prepend_operator(model, "ADD", -np.array(needed.mean, "f"))
    if reverse:
        _prepend_operator(model, "REVERSE_V2", np.array([3], "i4"))


def _prepend_transpose(model: EditableModel, axes: list[int]) -> None:
    shape = model.shape(model.main.inputs[0])
    _prepend_operator(model, "TRANSPOSE", np.array(axes, "i4"))
    image = model.tensors[model.main.inputs[0]]
    image.shape, image.shapeSignature = [shape[axes.index(n)] for n in range(4)], None


def _without_postprocessing(source: Source) -> EditableModel:
    model = EditableModel(source.path.read_bytes())
    if not source.heads or len(model.main.inputs) > 1 or source.spec.layout != "NHWC":
        raise CannotError("Its source is not an SSD with one NHWC input. Give the ONNX file.")
    model.main.outputs = [int(ref) for ref in source.heads]
    ranges.convert_to_float(model, range(len(model.tensors)))
    return model


def _as_rows(model: EditableModel) -> None:
    """Give the offsets and the scores the shape [1, anchors, columns]."""
    anchors = math.prod(model.shape(model.main.outputs[0])) // 4
    for position, old in enumerate(model.main.outputs):
        if model.shape(old) != (shape := [1, anchors, math.prod(model.shape(old)) // anchors]):
            new = model.main.outputs[position] = model.add_tensor("rows", shape)
            sides = model.add_constant(f"rows/shape_{position}", np.array(shape, "i4"))
            model.main.operators.append(model.operator("RESHAPE", [old, sides], [new]))


def _join_boxes_as_rows(model: EditableModel) -> None:
    """Drop the spare axis of TF1's offsets [1, anchors, 1, 4], which OpenCV would reorder."""
    last = model.producer(model.main.outputs[0])
    join = model.producer(last.inputs[0]) if model.kind(last) == "RESHAPE" else None
    if not (join and model.kind(join) == "CONCATENATION" and join.builtinOptions.axis == 1):
        return
    parts = [*map(model.producer, join.inputs)]
    if model.shape(join.outputs[0])[2:] == [1, 4] and {*map(model.kind, parts)} == {"RESHAPE"}:
        for operator in (join, *parts):
            tensor = model.tensors[operator.outputs[0]]
            tensor.shape, tensor.shapeSignature = [*tensor.shape[:2], 4], None
            if operator is not join:
                sides = np.array(tensor.shape, "i4")
                operator.inputs[1:] = [model.add_constant(f"rows/{operator.outputs[0]}", sides)]
                operator.builtinOptionsType, operator.builtinOptions = 0, None


def _put_y_first(model: EditableModel) -> None:
    """Reorder the box offsets, since the post-processing operator reads y before x."""
    offsets = model.main.outputs[0]
    model.tensors[offsets].name = b"box_encodings/x_first"
    inputs = [offsets, model.add_constant("box_encodings/order", np.array([1, 0, 3, 2], "i4"))]
    swapped = model.main.outputs[0] = model.add_like(offsets)
    gather = model.operator("GATHER", inputs, [swapped], options="GatherOptions", axis=2)
    model.main.operators.append(gather)


def _set_score_activation(model: EditableModel, source: Source, logits: bool) -> None:
    scores, operators = model.main.outputs[1], model.main.operators
    last, activations = model.producer(scores), ("LOGISTIC", "SOFTMAX")
    while model.kind(last) in ("RESHAPE", "CAST"):
        last = model.producer(last.inputs[0])
    if logits and model.kind(last) in activations:
        operators[operators.index(last)] = model.operator("CAST", last.inputs, last.outputs)
    elif not logits and not _has_activation(model, scores):
        model.main.outputs[1] = model.add_like(scores)
        converter = source.converter or "sigmoid"
        operators.append(score_activation(model, converter, scores, model.main.outputs[1]))


def _has_activation(model: EditableModel, tensor: int) -> bool:
    kind = model.kind(operator := model.producer(tensor))
    if kind in ("LOGISTIC", "SOFTMAX") or "CONV" in kind:
        return "CONV" not in kind
    return _has_activation(model, operator.inputs[0])


def _prepend_operator(model: EditableModel, kind: str, operand: Array) -> None:
    """Add a new input, and one operator that computes the old input from it."""
    (old,) = model.main.inputs
    model.main.inputs = [model.add_like(old)]
    model.tensors[old].name = f"preprocessing/{kind.lower()}".encode()
    options = {"MUL": "MulOptions", "ADD": "AddOptions"}.get(kind, "")
    inputs = [*model.main.inputs, model.add_constant(f"preprocessing/{kind}", operand)]
    model.main.operators.insert(0, model.operator(kind, inputs, [old], options=options))
