"""What the application is declared to do, against facts about the file. Nothing is run."""

from collections.abc import Iterator

from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.diagnosis.experiment import Diagnosis, as_findings
from ssdgate.formats.artifact import Detector, Outputs
from ssdgate.release.contract import Training
from ssdgate.release.release import Export
from ssdgate.release.settings import Declaration

READ_THE_COUNT = "Make the application read only the first `count` rows: scores[0, :int(count[0])]."
_CORNERS = {"yxyx": "ymin, xmin, ymax, xmax", "xyxy": "xmin, ymin, xmax, ymax"}
_RESIZING = {
    "stretch": "stretches images",
    "pad": "pads images below and to the right",
    "letterbox": "pads images all round",
}
# Any real model has `max_detections` candidates above a lower threshold, so no slot stays empty.
_LEAVES_SLOTS = 0.01
# Dividing by more than this turns pixels into a network's range.
_SCALES_DOWN = 10


def check_declaration(export: Export) -> list[Finding]:
    detector = export.artifact.detector
    if detector is None:
        return []
    found = _contradictions(detector, export.declared, export.training)
    if found or export.declared == Declaration():
        return as_findings(found, Check.CONTRACT, export.name)
    message = "Nothing in the file contradicts its declaration."
    return [Finding(Check.CONTRACT, export.name, Outcome.PASS, message)]


def _contradictions(
    detector: Detector, declared: Declaration, training: Training
) -> list[Diagnosis]:
    found = [
        *_pinned(detector, declared),
        *_scaled_twice(detector, declared),
        *_resized(detector, declared, training),
    ]
    if outputs := detector.outputs:
        found += _output_order(outputs, declared)
        found += _metadata_order(outputs, detector.metadata.roles)
        # Other outputs are read as declared, and a mistake then shows in the run.
        if outputs.by_operator:
            found += _box_order_and_classes(outputs, declared)
    nms = detector.nms
    if (
        not declared.reads_count
        and nms
        and not nms.per_class
        and nms.score_threshold > _LEAVES_SLOTS
    ):
        evidence = (
            f"The application ignores the count, but with a threshold of {nms.score_threshold:.2g} "
            "TFLite's fast NMS leaves rows unwritten: they hold garbage, such as scores of 5e35."
        )
        found.append(Diagnosis(Cause.UNWRITTEN_SLOTS, evidence, READ_THE_COUNT))
    return found


def _pinned(detector: Detector, declared: Declaration) -> Iterator[Diagnosis]:
    image = detector.input
    for cause, key, fed, taken in (
        (Cause.INPUT_SIZE, "size", declared.size, image.size),
        (Cause.INPUT_TYPE, "dtype", declared.dtype, image.tensor.dtype),
        (Cause.INPUT_TYPE, "layout", declared.layout, image.layout),
    ):
        if fed and taken and fed != taken:
            evidence = f"The application feeds the {key} {fed}, but the file takes {taken}."
            fix = f"Export it with that {key}; or change the application, and its declaration."
            yield Diagnosis(cause, evidence, fix)


def _scaled_twice(detector: Detector, declared: Declaration) -> Iterator[Diagnosis]:
    own, applied = detector.input.own_scaling, declared.scaling
    if own and applied and min(*own.std, *applied.std) > _SCALES_DOWN:
        yield Diagnosis(
            Cause.NORMALIZATION,
            f"The application scales pixels to {applied}, but the file scales its input itself, "
            f"from 0..255 to {own}.",
            "Make the application feed 0..255, and delete mean and std from its declaration.",
        )


def _resized(detector: Detector, declared: Declaration, training: Training) -> Iterator[Diagnosis]:
    used, trained = declared.resize or detector.input.own_resize, training.resize
    if used and used != trained.value and not trained.guessed:
        who = "The application" if declared.resize else "It"
        resizer = "fixed_shape" if trained.value == "stretch" else "keep_aspect_ratio"
        yield Diagnosis(
            Cause.RESIZE_MODE,
            f"{who} {_RESIZING[used]}, but training {_RESIZING[trained.value]} ({trained.source}).",
            f'Resize as training did, and declare resize = "{trained.value}".'
            if declared.resize
            else f"Export it with the {resizer}_resizer that training used.",
        )


def _output_order(outputs: Outputs, declared: Declaration) -> Iterator[Diagnosis]:
    if declared.outputs is None:
        return
    order = outputs.order
    if order is None:
        evidence = "An order of outputs is declared, but they are fetched by name."
        yield Diagnosis(None, evidence, "Delete `outputs` there.", Outcome.INCONCLUSIVE)
    elif any(
        role != "other" and order[position : position + 1] != (role,)
        for position, role in enumerate(declared.outputs)
    ):
        indices = ", ".join(f"{role} = outputs[{order.index(role)}]" for role in outputs.tensors)
        yield Diagnosis(
            Cause.OUTPUT_ORDER,
            f"The application reads its outputs as {', '.join(declared.outputs)}, but they are "
            f"{', '.join(order)} ({outputs.source}).",
            f"Make the application take {indices}.",
        )


def _metadata_order(outputs: Outputs, roles: tuple[str, ...] | None) -> Iterator[Diagnosis]:
    if roles and outputs.order and roles[: len(outputs.order)] != outputs.order:
        yield Diagnosis(
            Cause.OUTPUT_ORDER,
            f"Its metadata lists its outputs as {', '.join(roles)}, but they are "
            f"{', '.join(outputs.order)} ({outputs.source}).",
            "Write its metadata again with tflite-support 0.3 or later.",
        )


def _box_order_and_classes(outputs: Outputs, declared: Declaration) -> Iterator[Diagnosis]:
    if declared.box_order not in (None, outputs.box_order):
        yield Diagnosis(
            Cause.BOX_ORDER,
            f"The application reads boxes as {declared.box_order}, but they are "
            f"{outputs.box_order} ({outputs.source}).",
            f"Make the application read {_CORNERS[outputs.box_order]}.",
        )
    if declared.class_base is not None and (shift := declared.class_base - outputs.class_base):
        yield Diagnosis(
            Cause.CLASS_OFFSET,
            f"The application takes {declared.class_base} for the first class, but that is "
            f"{outputs.class_base} ({outputs.source}), so every name is a neighbour's.",
            f"Make the application add {shift} to each class id, and declare "
            f"class_base = {outputs.class_base}.",
        )
