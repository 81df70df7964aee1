"""Fits a TFLite file to the code that loads it: its metadata, input scaling and output order."""

from pathlib import Path

import numpy as np

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.formats import edits
from ssdgate.formats.detector import Detector
from ssdgate.formats.tflite import model
from ssdgate.formats.tflite.describing import Description, inherit
from ssdgate.formats.tflite.draft import Draft

REFITS = (edits.Describe, edits.OrderOutputs, edits.MoveScaling, remedies.WriteMetadata)
_Y_FIRST, _X_FIRST = (1, 0, 3, 2), (0, 1, 2, 3)


def refit(
    path: Path,
    edit: edits.Describe | edits.OrderOutputs | edits.MoveScaling | remedies.WriteMetadata,
) -> str:
    """Apply the edit, and return a sentence for each change. With none, the file is untouched."""
    draft, detector, said = Draft(path.read_bytes()), model.read(path), []
    if isinstance(edit, edits.Describe) and edit.inherits:
        inherit(draft, Draft(edit.inherits.read_bytes()))
        said.append("It keeps the old file's metadata and packed files.")
    description, roles = Description(draft), _roles(detector, len(draft.main.outputs))
    position = detector.input.tensor.position or 0
    match edit:
        case edits.Describe():
            description.set_inputs(len(draft.main.inputs))
            _complete(description, detector, roles, edit)
        case edits.OrderOutputs(wanted):
            roles = _order_outputs(draft, roles, wanted)
            said.append(
                f"Its outputs are now {', '.join(roles)}, and keep their names. Other code that "
                "reads them by position must follow."
            )
            if description.exists:
                description.set_order(roles)
        case edits.MoveScaling(takes, should_take):
            _scale_input(draft, position, should_take.inverse.then(takes))
            said.append(
                f"It now takes {should_take}, and scales that to {takes} itself. Code that feeds "
                "it without a host library must follow."
            )
            if description.exists:
                description.set_scaling(should_take, position)
        case remedies.WriteMetadata():
            if edit.scaling:
                description.set_scaling(edit.scaling, position)
            if edit.outputs:  # as they are now, since an earlier edit may have moved them
                description.set_order(roles)
            if edit.box_index:
                description.set_box_index(edit.box_index)
            if edit.score_threshold is not None:
                description.set_score_threshold(edit.score_threshold)
    if description.changes:
        description.save()
    if said := [*said, *description.changes]:
        path.write_bytes(draft.pack())
    return " ".join(said)


def _roles(detector: Detector, outputs: int) -> list[str]:
    """Return the role of each output. Metadata makes no difference between boxes and offsets."""
    roles = {tensor.position: role for role, tensor in detector.returned.items()}
    return [roles.get(n, "other").replace("encodings", "boxes") for n in range(outputs)]


def _complete(
    description: Description, detector: Detector, roles: list[str], facts: edits.Describe
) -> None:
    """Add what host libraries need, and correct what the file itself shows to be wrong."""
    outputs, image = detector.outputs, detector.input
    if not description.exists and not (outputs and outputs.by_operator):
        raise CannotError(
            "It has no metadata to correct, and ssdgate writes new metadata only for a file that "
            "ends in TFLite's post-processing operator."
        )
    # Hosts scale only a float input, and must not do what the network then does again.
    is_float = "float" in image.tensor.dtype
    if not description.has_scaling and (is_float or not description.exists):
        scales_itself = is_float and image.own_scaling
        description.set_scaling(image.scales_from if scales_itself else facts.scaling)
    if outputs:
        description.set_order(roles)
        description.set_box_index(_X_FIRST if outputs.x_first else _Y_FIRST)
        description.set_labels(facts.labels, outputs.classes)


def _order_outputs(draft: Draft, roles: list[str], wanted: tuple[str, ...]) -> list[str]:
    """Put each wanted role at its position, and the other outputs in the gaps."""
    spare = (n for n, role in enumerate(roles) if role == "other" or role not in wanted)
    padded = [*wanted, *["other"] * (len(roles) - len(wanted))]
    order = [next(spare) if role == "other" else roles.index(role) for role in padded]
    outputs = draft.main.outputs = [draft.main.outputs[n] for n in order]
    # A signature's names stay with their tensors, because callers fetch by those names.
    places = {tensor: n for n, tensor in enumerate(outputs)}
    for signature in (s for s in draft.model.signatureDefs or () if not s.subgraphIndex):
        signature.outputs.sort(key=lambda entry: places.get(entry.tensorIndex, len(places)))
    return [roles[n] for n in order]


def _scale_input(draft: Draft, position: int, scaling: Scaling) -> None:
    """Put (x - mean) / std between a float input and the operators that read it."""
    image = draft.main.inputs[position]
    centred, scaled = draft.add_like(image), draft.add_like(image)
    draft.tensors[centred].name, draft.tensors[scaled].name = b"input/centred", b"input/scaled"
    for operator in draft.main.operators:
        operator.inputs = [scaled if tensor == image else tensor for tensor in operator.inputs]
    shift = draft.add_constant("input/shift", -np.array(scaling.mean, "f"))
    gain = draft.add_constant("input/gain", 1 / np.array(scaling.std, "f"))
    draft.main.operators[:0] = [
        draft.operator("ADD", [image, shift], [centred], options="AddOptions"),
        draft.operator("MUL", [centred, gain], [scaled], options="MulOptions"),
    ]
