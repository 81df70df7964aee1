"""The application's declarations against facts about the file. Nothing is run.

Each function yields nothing if its subject is neither declared nor wrong.
"""

from collections.abc import Callable, Iterator

from ssdgate.base.findings import Cause, Figure, Judgement, fails, inconclusive, passes, warns
from ssdgate.base.remedies import (
    READ_THE_COUNT,
    ChangeApplication,
    Declare,
    NameOutputs,
    WriteMetadata,
)
from ssdgate.base.scaling import PIXELS
from ssdgate.base.tolerances import NORMALIZING_STD
from ssdgate.base.wording import listed, worded
from ssdgate.detection.types import LEAVES_SLOTS
from ssdgate.graph.io_spec import BoxUnits, Sourced
from ssdgate.heads.detections import Outputs
from ssdgate.release.release import Export
from ssdgate.release.settings import Declaration

_RESIZING = {
    "stretch": "stretches images",
    "pad": "pads images below and to the right",
    "letterbox": "pads images all round",
}

_UNITS = {"shares": "normalized to 0..1", "pixels": "in pixels"}
_USUAL_NAMES = {"classes": "labels"}


def input_tensor(export: Export) -> Iterator[Judgement]:
    image, declared = export.detector.input, export.declared
    keys = (
        (Cause.INPUT_SIZE, "size", declared.size, image.size),
        (Cause.INPUT_TYPE, "dtype", declared.dtype, image.tensor.dtype),
        (Cause.INPUT_TYPE, "layout", declared.layout, image.layout),
    )
    wrong = [row for row in keys if row[2] and row[3] and row[2] != row[3]]
    for cause, key, given, taken in wrong:
        message = f"The application passes the {key} {given}, but the file takes {taken}."
        fix = f"Export it with that {key}; or change the application, and its declaration."
        yield fails(message, fix, cause)
    if not wrong and declared != Declaration():
        yield passes("Its input tensor does not contradict its declaration.")


def scaled_once(export: Export) -> Iterator[Judgement]:
    own, applied = export.detector.input.own_scaling, export.declared.scaling
    takes = export.detector.input.scales_from
    twice = takes == PIXELS or not (applied and applied.is_close(takes))
    both_divide = own and applied and min(*own.std, *applied.std) > NORMALIZING_STD
    if own and applied and twice and (takes != PIXELS or both_divide):
        message = (
            f"The application scales pixels to {applied}, but the file scales its input itself, "
            f"from {takes} to {own}."
        )
        yield fails(message, ChangeApplication(scaling=takes), Cause.NORMALIZATION)
    elif applied:
        yield passes("The application and the file do not both scale pixels down.")


def resizing(export: Export) -> Iterator[Judgement]:
    declared, trained = export.declared.resize, export.training.resize
    used = declared or export.detector.input.own_resize
    if used and used != trained.value and not trained.guessed:
        resizer = "fixed_shape" if trained.value == "stretch" else "keep_aspect_ratio"
        yield fails(
            f"{'The application' if declared else 'It'} {_RESIZING[used]}, but training "
            f"{_RESIZING[trained.value]} ({trained.source}).",
            ChangeApplication(resize=trained.value)
            if declared
            else f"Export it with the {resizer}_resizer that training used.",
            Cause.RESIZE_MODE,
        )
    elif declared and not trained.guessed:
        yield passes("The application resizes as training did.")


def output_order(export: Export) -> Iterator[Judgement]:
    outputs, read = export.detector.outputs, export.declared.outputs
    if outputs is None or read is None:
        return
    if (order := outputs.order) is None:
        message = "An order of outputs is declared, but they are fetched by name."
        yield inconclusive(message, "Delete `outputs` there.")
    elif any(role != "other" and order[n : n + 1] != (role,) for n, role in enumerate(read)):
        message = (
            f"The application reads its outputs as {', '.join(read)}, but they are "
            f"{', '.join(order)} ({outputs.source})."
        )
        fix = ChangeApplication(outputs=order)
        wanted = [role for role in read if role != "other"]
        # `ssdgate fix` reorders the outputs when it sees this remedy, so the order must exist.
        exists = len(read) <= len(order) and len({*wanted} & {*order}) == len(wanted)
        yield fails(message, fix if exists else worded(fix), Cause.OUTPUT_ORDER)
    else:
        yield passes("The application reads its outputs in their order.")


def output_names(export: Export) -> Iterator[Judgement]:
    outputs = export.detector.outputs
    if outputs and outputs.misnamed:
        role, order = outputs.misnamed[0], outputs.order or (*outputs.tensors,)
        tensor = outputs.tensors[role]
        message = f"Its output {tensor.label} ({tensor.dtype}) holds the {role}"
        fix = NameOutputs(tuple(_USUAL_NAMES.get(r, r) for r in order))
        yield fails(f"{message}, by {outputs.source}.", fix, Cause.OUTPUT_ORDER)


def metadata_order(export: Export) -> Iterator[Judgement]:
    outputs, roles = export.detector.outputs, export.detector.metadata.roles
    if not (roles and outputs and (order := outputs.order)):
        return
    if roles[: len(order)] == order:
        yield passes("Its metadata lists its outputs in their order.")
    else:
        assumed = export.detector.metadata.roles_assumed
        says = "lacks the standard names, so hosts read" if assumed else "lists"
        message = (
            f"Its metadata {says} its outputs as {', '.join(roles)}, but they are "
            f"{', '.join(order)} ({outputs.source})."
        )
        yield fails(message, WriteMetadata(outputs=order), Cause.OUTPUT_ORDER)


def metadata_corners(export: Export) -> Iterator[Judgement]:
    outputs, index = _operator_outputs(export), export.detector.metadata.box_index
    if not (outputs and index):
        return
    if index == (right := (0, 1, 2, 3) if outputs.x_first else (1, 0, 3, 2)):
        yield passes("Its metadata finds each corner where it is.")
    else:
        message = (
            f"Its metadata finds left, top, right and bottom at {listed(index)}, but they are at "
            f"{listed(right)} ({outputs.source})."
        )
        yield fails(message, WriteMetadata(box_index=right), Cause.BOX_ORDER)


def box_order(export: Export) -> Iterator[Judgement]:
    outputs, read = _operator_outputs(export), export.declared.box_order
    if outputs and read == outputs.box_order:
        yield passes("The application reads its corners in their order.")
    elif outputs and read:
        message = (
            f"The application reads boxes as {read}, but they are {outputs.box_order} "
            f"({outputs.source})."
        )
        yield fails(message, ChangeApplication(box_order=outputs.box_order), Cause.BOX_ORDER)


def box_units(
    export: Export, shown: Sourced[BoxUnits] | None = None, *, reference_is_normalized: bool = False
) -> Iterator[Judgement]:
    """Judge the declared box units against the file's, or against those `shown` by a run."""
    units, read = shown or export.spec.box_units, export.declared.box_units
    if units.declared or units.guessed or export.detector.outputs is None:
        return
    given = f"Its boxes are {_UNITS[units.value]} ({units.source})"
    if read == units.value:
        yield passes(f"{given}, as the application reads them.")
    elif read:
        fix = ChangeApplication(box_units=units.value)
        message = f"{given}, but the application expects them {_UNITS[read]}."
        yield fails(message, fix, Cause.BOX_UNITS)
    elif units.value == "pixels" and not export.detector.outputs.pixels_are_usual:
        # An NMS operator gives pixels only if its anchors are in pixels, which may be a mistake.
        judge = inconclusive if reference_is_normalized and _operator_outputs(export) else warns
        message = f"{given}, and were read so. Most applications expect them normalized to 0..1."
        yield judge(message, Declare(box_units="pixels"), Cause.BOX_UNITS)


def class_base(export: Export) -> Iterator[Judgement]:
    outputs, read = _operator_outputs(export), export.declared.class_base
    if outputs and read == outputs.class_base:
        yield passes("The application counts classes as the file does.")
    elif outputs and read is not None:
        message = (
            f"The application takes {read} for the first class, but that is "
            f"{outputs.class_base} ({outputs.source}), so every label is off by one."
        )
        yield fails(message, ChangeApplication(class_base=outputs.class_base), Cause.CLASS_OFFSET)


def count(export: Export) -> Iterator[Judgement]:
    nms = export.detector.nms
    if export.declared.reads_count or nms is None:
        return
    figure = Figure("score threshold", nms.score_threshold, LEAVES_SLOTS)
    writes_all = not (export.runtime and export.runtime.leaves_rows_unwritten)
    if writes_all or not nms.leaves_slots_empty:
        yield passes("Its NMS writes every row, so the application may ignore the count.")
    else:
        message = (
            f"The application ignores the count, but with a threshold of {nms.score_threshold:.2g} "
            "TFLite's fast NMS leaves rows unwritten: they hold garbage, such as scores of 5e35."
        )
        yield fails(message, READ_THE_COUNT, Cause.UNWRITTEN_SLOTS, figure=figure)


def _operator_outputs(export: Export) -> Outputs | None:
    """Return the outputs if an NMS operator fixes their layout. Others are read as declared."""
    outputs = export.detector.outputs
    return outputs if outputs and outputs.by_operator else None


ALL: tuple[Callable[[Export], Iterator[Judgement]], ...] = (
    input_tensor,
    scaled_once,
    resizing,
    output_order,
    output_names,
    metadata_order,
    metadata_corners,
    box_order,
    box_units,
    class_base,
    count,
)
