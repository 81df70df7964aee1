"""A source's network alone, as a float TFLite model. New TFLite files and IRs start from it."""

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.types import Array
from ssdgate.formats.export_job import Source
from ssdgate.formats.tflite import model, ranges
from ssdgate.formats.tflite.draft import Draft
from ssdgate.formats.tflite.patching import converting

INPUT = "normalized_input_image_tensor"
RAW_OUTPUTS = ("raw_outputs/box_encodings", "raw_outputs/class_predictions")


def network_of(source: Source, takes: Scaling, channels: str, *, logits: bool = False) -> Draft:
    """From an NHWC image to box offsets, y first, and scores."""
    if source.format == "tflite":
        draft, own, order = (
            _without_postprocessing(source),
            source.form.scaling,
            source.form.channels,
        )
    else:
        from ssdgate.formats.tensorflow.cutting import float_flatbuffer  # imports TensorFlow

        draft, own, order = Draft(float_flatbuffer(source)), source.network_scaling, "rgb"
    assert own
    draft.model.signatureDefs, draft.model.metadata, draft.packed_files = None, None, {}
    _set_scores(draft, source, logits)
    scaled = not takes.is_close(own)
    if scaled:
        needed = takes.inverse.then(own)
        _ahead(draft, "MUL", 1 / np.array(needed.std, "f"))
        _ahead(draft, "ADD", -np.array(needed.mean, "f"))
    if channels != order:
        _ahead(draft, "REVERSE_V2", np.array([3], "i4"))
    names = ("image" if scaled else INPUT, *RAW_OUTPUTS)
    for tensor, name in zip((*draft.main.inputs, *draft.main.outputs), names, strict=True):
        draft.tensors[tensor].name = name.encode()
    return Draft(draft.pack())


def _without_postprocessing(source: Source) -> Draft:
    draft, heads = Draft(source.path.read_bytes()), model.read(source.path).heads
    if not heads or "encodings" not in heads.tensors or heads.x_first or len(draft.main.inputs) > 1:
        raise CannotError("Its source's heads are not those of the Object Detection API.")
    draft.main.outputs = [int(heads.tensors[role].ref) for role in ("encodings", "scores")]
    ranges.in_float(draft, range(len(draft.tensors)))
    return draft


def _set_scores(draft: Draft, source: Source, logits: bool) -> None:
    scores, operators = draft.main.outputs[1], draft.main.operators
    last, converters = draft.producer(scores), ("LOGISTIC", "SOFTMAX")
    while draft.kind(last) in ("RESHAPE", "CAST"):
        last = draft.producer(last.inputs[0])
    if logits and draft.kind(last) in converters:
        operators[operators.index(last)] = draft.operator("CAST", last.inputs, last.outputs)
    elif not logits and not _has_a_converter(draft, scores):
        draft.main.outputs[1] = draft.add_like(scores)
        converter = source.converter or "sigmoid"
        operators.append(converting(draft, converter, scores, draft.main.outputs[1]))


def _has_a_converter(draft: Draft, tensor: int) -> bool:
    kind = draft.kind(operator := draft.producer(tensor))
    if kind in ("LOGISTIC", "SOFTMAX") or "CONV" in kind:
        return "CONV" not in kind
    return _has_a_converter(draft, operator.inputs[0])


def _ahead(draft: Draft, kind: str, operand: Array) -> None:
    """Gives it a new input, and one operator from that to the old one."""
    (old,) = draft.main.inputs
    draft.main.inputs = [draft.add_like(old)]
    draft.tensors[old].name = f"preprocessing/{kind.lower()}".encode()
    options = {"MUL": "MulOptions", "ADD": "AddOptions"}.get(kind, "")
    inputs = [*draft.main.inputs, draft.add_constant(f"preprocessing/{kind}", operand)]
    draft.main.operators.insert(0, draft.operator(kind, inputs, [old], options=options))
