"""Adapts a TFLite file's metadata, input, output order and upsampling to where it must run."""

from pathlib import Path

import numpy as np

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.formats import edits
from ssdgate.formats.detector import Detector
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.file import File
from ssdgate.formats.tflite.metadata import X_FIRST, Y_FIRST
from ssdgate.formats.tflite.metadata_editor import MetadataEditor
from ssdgate.formats.tflite.model import read
from ssdgate.formats.tflite.upsampling import Upsampling, find_upsamplings

HOST_EDITS = (
    *(edits.Describe, edits.OrderOutputs, edits.MoveScaling),
    *(remedies.WriteMetadata, remedies.UpsampleByResize),
)


def apply_host_edit(path: Path, edit: edits.Edit) -> str:
    """Apply the edit, and return a sentence for each change. With none, the file is untouched."""
    model, detector, changes = EditableModel(path.read_bytes()), read(path), []
    if isinstance(edit, edits.Describe) and edit.inherits:
        model.copy_metadata(EditableModel(edit.inherits.read_bytes()))
        changes.append("It keeps the old file's metadata and packed files.")
    editor, roles = MetadataEditor(model), _roles(detector, len(model.main.outputs))
    position = detector.input.tensor.position or 0
    match edit:
        case edits.Describe():
            editor.set_inputs(len(model.main.inputs))
            _complete_metadata(editor, detector, roles, edit)
        case edits.OrderOutputs(wanted):
            roles = _order_outputs(model, roles, wanted)
            changes.append(
                f"Its outputs are now {', '.join(roles)}, and keep their names. Update any other "
                "code that reads them by position."
            )
            if editor.exists:
                editor.set_order(roles)
        case edits.MoveScaling(takes, should_take):
            _scale_input(model, position, should_take.inverse.then(takes))
            changes.append(
                f"It now takes {should_take}, and scales that to {takes} itself. Update any code "
                "that preprocesses its input without a host library."
            )
            if editor.exists:
                editor.set_scaling(should_take, position)
        case remedies.WriteMetadata():
            if edit.scaling:
                editor.set_scaling(edit.scaling, position)
            if edit.outputs:  # Use the present order, which an earlier edit may have changed.
                editor.set_order(roles)
            if edit.box_index:
                editor.set_box_index(edit.box_index)
            if edit.score_threshold is not None:
                editor.set_score_threshold(edit.score_threshold)
        case remedies.UpsampleByResize():
            for upsampling in find_upsamplings(File(path.read_bytes())):
                _resize(model, upsampling)
                changes = ["It now upsamples with RESIZE_NEAREST_NEIGHBOR."]
    if editor.changes:
        editor.save()
    if changes := [*changes, *editor.changes]:
        path.write_bytes(model.pack())
    return " ".join(changes)


def _roles(detector: Detector, outputs: int) -> list[str]:
    """Return the role of each output. Metadata calls box offsets "boxes" too."""
    roles = {tensor.position: role for role, tensor in detector.head.returned.items()}
    return [roles.get(n, "other").replace("encodings", "boxes") for n in range(outputs)]


def _complete_metadata(
    editor: MetadataEditor, detector: Detector, roles: list[str], facts: edits.Describe
) -> None:
    """Add what host libraries need, and correct what the file itself shows to be wrong."""
    outputs, image = detector.outputs, detector.input
    if not editor.exists and not (outputs and outputs.by_operator):
        raise CannotError(
            "It has no metadata to correct, and ssdgate writes new metadata only for a file that "
            "ends in TFLite's post-processing operator."
        )
    # Hosts normalize only a float input, and must not if the network normalizes it itself.
    is_float = "float" in image.tensor.dtype
    if not editor.has_scaling and (is_float or not editor.exists):
        scales_itself = is_float and image.own_scaling
        editor.set_scaling(image.scales_from if scales_itself else facts.scaling)
    if outputs:
        editor.set_order(roles)
        editor.set_box_index(X_FIRST if outputs.x_first else Y_FIRST)
        editor.set_labels(facts.labels, outputs.classes)


def _order_outputs(model: EditableModel, roles: list[str], wanted: tuple[str, ...]) -> list[str]:
    """Put each wanted role at its position, and the other outputs in the gaps."""
    spare = (n for n, role in enumerate(roles) if role == "other" or role not in wanted)
    padded = [*wanted, *["other"] * (len(roles) - len(wanted))]
    order = [next(spare) if role == "other" else roles.index(role) for role in padded]
    outputs = model.main.outputs = [model.main.outputs[n] for n in order]
    # A signature's names stay with their tensors, because callers fetch by those names.
    places = {tensor: n for n, tensor in enumerate(outputs)}
    for signature in (s for s in model.root.signatureDefs or () if not s.subgraphIndex):
        signature.outputs.sort(key=lambda entry: places.get(entry.tensorIndex, len(places)))
    return [roles[n] for n in order]


def _scale_input(model: EditableModel, position: int, scaling: Scaling) -> None:
    """Put (x - mean) / std between a float input and the operators that read it."""
    image = model.main.inputs[position]
    centred, scaled = model.add_like(image), model.add_like(image)
    model.tensors[centred].name, model.tensors[scaled].name = b"input/centred", b"input/scaled"
    for operator in model.main.operators:
        operator.inputs = [scaled if tensor == image else tensor for tensor in operator.inputs]
    shift = model.add_constant("input/shift", -np.array(scaling.mean, "f"))
    gain = model.add_constant("input/gain", 1 / np.array(scaling.std, "f"))
    model.main.operators[:0] = [
        model.operator("ADD", [image, shift], [centred], options="AddOptions"),
        model.operator("MUL", [centred, gain], [scaled], options="MulOptions"),
    ]


def _resize(model: EditableModel, upsampling: Upsampling) -> None:
    """Compute the result from the source with one resize. Saving drops the operators between."""
    source, result = upsampling.source, upsampling.result
    size = model.add_constant(f"upsampling/size_{result}", np.array(model.shape(result)[1:3], "i4"))
    resized, requantize = result, []
    if _quantization(model, source) != _quantization(model, result):  # a resize cannot change it
        resized = model.add_like(result, model.dtype(source))
        model.tensors[resized].quantization = model.tensors[source].quantization
        requantize = [model.operator("QUANTIZE", [resized], [result])]
    # Half-pixel centres would need version 3, which Edge TPU compilers up to 15 leave on the CPU.
    resize = model.operator(
        "RESIZE_NEAREST_NEIGHBOR",
        [source, size],
        [resized],
        version=1 + (model.dtype(source) == "int8"),
        options="ResizeNearestNeighborOptions",
    )
    place = model.main.operators.index(model.producer(result))
    model.main.operators[place : place + 1] = [resize, *requantize]


def _quantization(model: EditableModel, tensor: int) -> tuple[float, ...]:
    stored = model.tensors[tensor].quantization
    return (*stored.scale, *stored.zeroPoint) if model.is_quantized(tensor) else ()
