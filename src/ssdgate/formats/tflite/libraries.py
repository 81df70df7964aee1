"""Checks that a host library can load a TFLite file and read its outputs correctly."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ssdgate.base.findings import (
    Cause,
    Judgement,
    ModelError,
    Outcome,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Rescale, SetNms, WriteMetadata
from ssdgate.base.scaling import PIXELS, SIGNED_UNIT, UNIT, Scaling
from ssdgate.base.wording import plural, worded
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.tflite import metadata
from ssdgate.formats.tflite.file import EDGE_TPU, TF1_ORDER, TF2_ORDER
from ssdgate.formats.tflite.interface import Interface, read_interface
from ssdgate.formats.tflite.labels import (
    DEFAULT_LOCALE,
    problem_with_display_names,
    problem_with_labels,
)
from ssdgate.formats.tflite.metadata import Y_FIRST, is_uniform
from ssdgate.formats.tflite.schemas import AXIS_LABELS, VALUE_LABELS
from ssdgate.formats.tflite.tables import Table
from ssdgate.graph.io_spec import Sourced

Problems = Iterator[Judgement]
Requirements = Callable[[Interface], Problems]
_AS_UINT8 = "Quantize it, with converter.inference_input_type = tf.uint8."
_WITH_POSTPROCESSING = (
    "Export it with export_tflite_ssd_graph.py (TF1) or export_tflite_graph_tf2.py (TF2)."
)
_WRITE_METADATA = "Write its metadata with the object detector's MetadataWriter."
_FLOAT_OUTPUTS = "Convert it without inference_output_type."
_PACK_LABELS = "Pack each label file with one row for each class, and write the metadata again."
_FRIGATE_DEFAULT_SIZE = (320, 320)
# `python -m tools.write_task_library_operators` asks the real library, and writes this file.
TASK_LIBRARY_OPERATORS = Path(__file__).with_name("task_library_operators.json")


def judge(
    name: str, requirements: Requirements, model: ModelFile, takes: Sourced[Scaling] | None
) -> Judgement:
    if model.format != "tflite":
        return fails(f"{name} takes only .tflite files.", _WITH_POSTPROCESSING, Cause.HOST_MISMATCH)
    try:
        found = [*requirements(read_interface(model, takes))]
    except (ModelError, ValueError, KeyError, IndexError, TypeError) as error:
        return inconclusive(f"Could not check it for {name}: {error}", "Try it in that library.")
    for outcome in (Outcome.FAIL, Outcome.INCONCLUSIVE, Outcome.WARN):
        if worst := [judgement for judgement in found if judgement.outcome is outcome]:
            fix, *others = dict.fromkeys(judgement.fix for judgement in worst if judgement.fix)
            message = f"For {name}: {' '.join(judgement.message for judgement in worst)}"
            also = " ".join(other if isinstance(other, str) else worded(other) for other in others)
            return Judgement(outcome, message, fix, Cause.HOST_MISMATCH, also=also)
    return passes(f"{name} can load it, preprocess its input and read its outputs.")


def task_library(file: Interface) -> Problems:
    yield from _one_image(file, ("uint8", "float32"))
    yield from _task_library_operators(file)
    yield from _valid_metadata(file, _four_outputs(file), VALUE_LABELS)


def mediapipe(file: Interface) -> Problems:
    yield from _uniform_scaling(file)
    yield from _one_image(file, ("uint8", "float32"))
    if file.subgraphs != 1:
        yield fails(f"It has {file.subgraphs} subgraphs, not one.", _WITH_POSTPROCESSING)
    if file.custom_operators:
        message = f"Most MediaPipe builds lack the custom operator {file.custom_operators[0]}."
        yield inconclusive(message, "Use the file as it was before it was compiled.")
    if (types := {tensor.dtype for tensor in file.outputs}) not in ({"float32"}, {"uint8"}):
        message = f"Its outputs are {' and '.join(sorted(types))}, not all float32 or all uint8."
        yield fails(message, _FLOAT_OUTPUTS)
    if len(file.outputs) == 2:
        yield from _valid_metadata(file, _raw_heads(file), AXIS_LABELS)
    else:
        yield from _valid_metadata(file, _four_outputs(file, dequantized=True), VALUE_LABELS)
        yield from _no_duplicate_boxes(file)


def pycoral(file: Interface) -> Problems:
    yield from _one_image(file, ("uint8", "float32"))
    yield from _takes_one_of(file, (PIXELS,))
    if problems := [*_four_outputs(file)]:
        yield from problems
        return
    if len(file.signatures) > 1:
        yield fails("It has more than one signature.", "Convert it with one signature_key.")
    elif file.signatures:
        roles = tuple(file.signatures[0].get(f"output_{n}", "nothing") for n in range(4))
        yield from _in_order(roles, TF1_ORDER[::-1], "output_0 to output_3 of its signature")
    else:
        yield from _in_order(file.roles, TF1_ORDER if file.roles[3] == "count" else TF2_ORDER)
    nms = file.head.nms
    if nms and nms.leaves_slots_empty:
        message = (
            f"Its score threshold of {nms.score_threshold:.2g} leaves garbage in the rows past the "
            "count, and recent versions of the library read those rows."
        )
        yield fails(message, SetNms("score_threshold", 0.0))


def frigate(file: Interface) -> Problems:
    compiled = EDGE_TPU in file.custom_operators  # Only its Edge TPU detector supports int8.
    yield from _one_image(file, ("uint8", "float32", *["int8"] * compiled))
    yield from _takes_one_of(file, (PIXELS, UNIT))
    yield from [*_four_outputs(file)] or _in_order(file.roles, TF1_ORDER)
    image = file.inputs[0]
    height, width = (*(image.shape or ()), None, None, None)[1:3]
    is_default = (height, width) == _FRIGATE_DEFAULT_SIZE
    keys = [] if is_default else [f"width: {width}", f"height: {height}"]
    if image.dtype == "float32" and file.takes:
        keys.append(f"input_dtype: {'float_denorm' if file.takes.value == PIXELS else 'float'}")
    if keys:
        yield warns(
            "Its input differs from Frigate's default.", f"Under model:, set {', '.join(keys)}."
        )


def flutter(file: Interface) -> Problems:
    """Check for the `tflite` plugin's detectObjectOn... functions, with model: "SSDMobileNet"."""
    yield from _uniform_scaling(file)
    yield from _one_image(file, ("uint8", "float32"))
    yield from [*_four_outputs(file)] or _in_order(file.roles, TF1_ORDER)
    if custom := file.custom_operators:
        fix = "Use the file as it was before that operator was added."
        yield fails(f"The plugin does not register the custom operator {custom[0]}.", fix)
    image = file.inputs[0]
    if (
        image.shape
        and len(image.shape) == 4
        and image.shape[3] == 3
        and len({*image.shape[1:3]}) > 1
    ):
        message = f"Its input is {image.shape[2]}x{image.shape[1]}, but the plugin fills a square."
        yield fails(message, "Train and export it with a square input.")
    if image.dtype != "float32":
        return
    if file.takes is None or file.takes.guessed:
        yield inconclusive("Its input range is unknown.", _AS_UINT8)
    elif is_uniform(takes := file.takes.value) and not takes.is_close(SIGNED_UNIT):
        fix = f"Pass imageMean: {takes.mean[0]:g} and imageStd: {takes.std[0]:g}."
        yield warns(f"It takes {takes}, and the plugin gives {SIGNED_UNIT} by default.", fix)


def _task_library_operators(file: Interface) -> Problems:
    """Check the operators against the library's own interpreter, which is no longer updated."""
    table = json.loads(TASK_LIBRARY_OPERATORS.read_text("utf-8"))
    has = {f"{name} {n}" for name, versions in table["operators"].items() for n in versions}
    if missing := [op.replace(" ", " version ") for op in file.builtin_operators if op not in has]:
        yield fails(
            f"The interpreter in tflite-support {table['version']} lacks {', '.join(missing)}.",
            f"Convert it with the TFLiteConverter of TensorFlow {table['tensorflow']}.",
        )
    if custom := [name for name in file.custom_operators if name != EDGE_TPU]:
        fix = "Try it in a build of the library that registers that operator."
        yield inconclusive(f"It needs the custom operator {custom[0]}.", fix)


def _uniform_scaling(file: Interface) -> Problems:
    takes = file.takes.value if file.takes and not file.takes.guessed else None
    stated = file.metadata.scaling or takes
    if file.inputs[0].dtype != "float32" or stated is None or is_uniform(stated):
        return
    message = (
        f"Its float input is scaled to {stated}, but the library applies one mean and one standard "
        "deviation to all channels."
    )
    if takes and is_uniform(takes):
        yield fails(message, WriteMetadata(takes))
    else:
        yield fails(message, Rescale(takes=takes or stated, should_take=PIXELS))


def _no_duplicate_boxes(file: Interface) -> Problems:
    """Warn if two detections can have the same box, which crashes old releases of MediaPipe."""
    nms, outputs = file.head.nms, file.head.outputs
    if nms and nms.per_class and outputs and outputs.classes != 1:
        yield warns(
            "Its per-class NMS can return one box under several classes, which crashes "
            "MediaPipe 0.10.18 and older.",
            "Use MediaPipe 0.10.21 or later, or export it without --use_regular_nms, as "
            "`ssdgate export --target mediapipe` does.",
        )


def _one_image(file: Interface, dtypes: Sequence[str]) -> Problems:
    image, *others = file.inputs
    shape = image.shape or ()
    if others or len(shape) != 4 or (shape[0] or 1, shape[3]) != (1, 3) or None in shape[1:]:
        shapes = " and ".join(str([size or -1 for size in t.shape or ()]) for t in file.inputs)
        fix = "Convert it with one input of the fixed shape [1, height, width, 3]."
        yield fails(f"It takes {shapes}, not one image with its channels last.", fix)
    if image.dtype not in dtypes:
        yield fails(f"Its input is {image.dtype}, not {' or '.join(dtypes)}.", _AS_UINT8)


def _takes_one_of(file: Interface, offered: Sequence[Scaling]) -> Problems:
    if file.inputs[0].dtype != "float32":
        return
    ranges = " or ".join(map(str, offered))
    if file.takes is None or file.takes.guessed:
        yield inconclusive(f"It would get {ranges}, and its input range is unknown.", _AS_UINT8)
    elif not any(file.takes.value.is_close(scaling) for scaling in offered):
        yield fails(f"It would get {ranges}, but takes {file.takes.value}.", _AS_UINT8)


def _four_outputs(file: Interface, *, dequantized: bool = False) -> Problems:
    """Check for boxes, classes, scores and a count, in float unless the host dequantizes them."""
    outputs = file.head.outputs
    if outputs is None or sorted(file.roles) != sorted(TF1_ORDER):
        if len(file.outputs) == 4 and not file.head.tensors:
            yield inconclusive("The roles of its four outputs are not known.", _WITH_POSTPROCESSING)
        else:
            yield fails(
                "It does not return boxes, classes, scores and a count.", _WITH_POSTPROCESSING
            )
        return
    quantized = [tensor.dtype for tensor in file.outputs if tensor.dtype != "float32"]
    if quantized and not dequantized:
        yield fails(f"Its outputs are {quantized[0]}, not float32.", _FLOAT_OUTPUTS)
    if outputs.in_pixels or outputs.class_base or outputs.rows_per_detection > 1:
        message = (
            "It must give one row per detection, classes from 0, and boxes normalized to 0..1."
        )
        yield fails(message, _WITH_POSTPROCESSING)


def _in_order(roles: Sequence[str], read: Sequence[str], what: str = "its outputs") -> Problems:
    if tuple(roles) != tuple(read):
        message = f"It would read {what} as {', '.join(read)}, but they are {', '.join(roles)}."
        yield fails(message, "Put them in that order, or read them in your own code.")


def _raw_heads(file: Interface) -> Problems:
    heads, stated = file.head, metadata.detector_options(file.entries).decoding
    if "encodings" not in heads.tensors or not heads.takes_anchors:
        yield inconclusive(
            "Its two outputs are not known to be scores and offsets.", _WITH_POSTPROCESSING
        )
        return
    if not (stated and file.metadata.coder):
        yield fails("Its metadata lacks the anchors and scales of its raw heads.", _WRITE_METADATA)
        return
    scores, offsets = (heads.tensors[role].shape or () for role in ("scores", "encodings"))
    shape, anchors = (*scores[1:], *offsets[2:]), len(file.metadata.coder.anchors)
    stated_shape = stated.num_boxes, stated.num_classes, stated.num_coords
    if shape != stated_shape or anchors != shape[0]:
        message = (
            f"Its outputs have {shape} anchors, classes and box coordinates, but its metadata says "
            f"{stated_shape}, and lists {plural(anchors, 'anchor')}."
        )
        yield fails(message, _WRITE_METADATA)
    if bool(stated.sigmoid_score) != heads.logits:
        how = "no sigmoid to its logits" if heads.logits else "a sigmoid to its probabilities"
        yield fails(f"Its metadata applies {how}.", _WRITE_METADATA)
    if heads.converter == "softmax":
        yield fails(
            "Its softmax's background class would be reported as an object.", _WITH_POSTPROCESSING
        )


def _valid_metadata(file: Interface, outputs: Problems, label_type: int) -> Problems:
    """Yield the problems in `outputs`, and if there are none, those of the metadata."""
    entries = file.entries
    if not entries:
        yield fails("It has no metadata.", _WRITE_METADATA)
    yield from (problems := [*outputs])
    if not entries or problems:
        return
    if len(entries.outputs) != len(file.outputs) or len(entries.inputs) > 1:
        yield fails("Its metadata does not have one entry for each tensor.", _WRITE_METADATA)
        return
    if entries.inputs and not metadata.may_be_rgb(entries.inputs[0]):
        yield fails("Its metadata does not describe its input as an RGB image.", _WRITE_METADATA)
    if file.inputs[0].dtype == "float32" and file.metadata.scaling is None:
        fix = WriteMetadata(file.takes.value) if file.takes else _WRITE_METADATA
        yield fails("Its input is float, and its metadata has no normalization.", fix)
    roles = tuple("boxes" if role == "encodings" else role for role in file.roles)
    named = tuple(map(metadata.role_of, entries.outputs))
    usual = TF1_ORDER if file.head.outputs else ("boxes", "scores")
    if (read := named if {*named} == {*usual} else usual) != roles:
        message = (
            f"It would read its outputs as {', '.join(read)}, but they are {', '.join(roles)}."
        )
        yield fails(message, WriteMetadata(outputs=roles))
        return
    by_role = dict(zip(roles, entries.outputs, strict=True))
    if not metadata.has_normalized_corners(by_role["boxes"]):
        yield fails("Its metadata does not mark boxes as BOUNDARIES and RATIO.", _WRITE_METADATA)
    elif file.head.outputs and file.metadata.box_index != Y_FIRST:
        yield fails("Its metadata would swap x and y.", WriteMetadata(box_index=Y_FIRST))
    yield from _valid_labels(file, by_role[usual[1]], label_type)


def _valid_labels(file: Interface, entry: Table, label_type: int) -> Problems:
    listed = [label for label in entry.associated_files if label.type == label_type]
    if not listed:
        yield warns("Its detections would have no names.", _WRITE_METADATA)
        return
    outputs, stated = file.head.outputs, metadata.detector_options(file.entries).decoding
    classes = outputs.classes if outputs else stated.num_classes
    labels = file.label_files[name := listed[0].name]
    if problem := problem_with_labels(name, labels, classes, has_background=not outputs):
        yield fails(problem, _PACK_LABELS)
        return
    # The libraries load the first file of the locale that the application asks for.
    for locale, names in {label.locale: label.name for label in reversed(listed)}.items():
        if problem := problem_with_display_names(names, file.label_files[names], labels or b""):
            judge = fails if locale == DEFAULT_LOCALE else warns
            yield judge(f"{problem} It would be refused in the locale '{locale}'.", _PACK_LABELS)


LIBRARIES: dict[str, Requirements] = {
    "task-library": task_library,
    "mediapipe": mediapipe,
    "pycoral": pycoral,
    "frigate": frigate,
    "flutter": flutter,
}
# The libraries that a file with per-class NMS can crash. See `_no_duplicate_boxes`.
HARMED_BY_PER_CLASS_NMS = frozenset({"mediapipe"})
