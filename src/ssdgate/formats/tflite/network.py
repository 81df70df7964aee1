"""Converts a source's network to float TFLite. Exports to TFLite and OpenVINO start from it."""

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.types import Array
from ssdgate.formats.export_job import Source
from ssdgate.formats.tflite import ranges
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.model import read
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
    else:
        from ssdgate.formats.tensorflow.cutting import float_flatbuffer  # imports TensorFlow

        model, own, order = EditableModel(float_flatbuffer(source)), source.network_scaling, "rgb"
    model.root.signatureDefs, model.root.metadata, model.packed_files = None, None, {}
    _set_score_activation(model, source, logits)
    scaled = not takes.is_close(own)
    if scaled:
        needed = takes.inverse.then(own)
        _prepend_operator(model, "MUL", 1 / np.array(needed.std, "f"))
        _prepend_operator(model, "ADD", -np.array(needed.mean, "f"))
    if channels != order:
        _prepend_operator(model, "REVERSE_V2", np.array([3], "i4"))
    names = ("image" if scaled else INPUT, *RAW_OUTPUTS)
    for tensor, name in zip((*model.main.inputs, *model.main.outputs), names, strict=True):
        model.tensors[tensor].name = name.encode()
    return EditableModel(model.pack())


def _without_postprocessing(source: Source) -> EditableModel:
    model, heads = EditableModel(source.path.read_bytes()), read(source.path).head
    if "encodings" not in heads.tensors or heads.x_first or len(model.main.inputs) > 1:
        raise CannotError("Its source does not have the SSD heads of the Object Detection API.")
    model.main.outputs = [int(heads.tensors[role].ref) for role in ("encodings", "scores")]
    ranges.convert_to_float(model, range(len(model.tensors)))
    return model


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
