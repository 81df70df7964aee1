"""The planted faults: one for each cause, and five that an average error would hide in 8 bits."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from generators.architectures import build_model
from generators.faults import checkpoints
from generators.faults.recipe import Recipe
from generators.job import Job
from generators.paths import PATHS, ExportPath
from generators.side_files import label_map, pipeline_config
from generators.specs import DEFAULT_MODEL, SPECS, Spec
from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Cause, Outcome


@dataclass(frozen=True)
class Fault:
    summary: str
    path: ExportPath | None = None  # None means that it works on any export path
    options: dict[str, Any] = field(default_factory=dict)  # of its exporter
    change: Callable[[Job], Job] | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # other fields of `Recipe`
    outcome: Outcome = Outcome.FAIL
    cause: Cause | None = None  # set only if the fault's name is not its cause
    styles: tuple[str, ...] = ()  # set only if just some of the YOLO models can have it


def _path(exporter: str, file: str) -> ExportPath:
    return ExportPath(exporter, file, "", f"mistakes.{exporter}", ())


def _with_spec(**changes: Any) -> Callable[[Job], Job]:
    return lambda job: replace(
        job, model=replace(job.model, spec=replace(job.model.spec, **changes))
    )


def _larger_input(job: Job) -> Job:
    height, width = job.model.spec.size
    larger = build_model(replace(job.model.spec, size=(height + 64, width + 64)), job.model.seed)
    return replace(job, model=replace(larger, weights={}))


def _larger_anchors(job: Job) -> Job:
    anchors = job.model.anchors * np.array([1, 1, 1.25, 1.25], np.float32)
    return replace(job, model=replace(job.model, anchors=anchors))


def _shifted_map(job: Job) -> Job:
    """Shift the anchors of the last feature map, which detects only a few of the objects."""
    anchors = job.model.anchors.copy()
    anchors[np.flatnonzero(np.diff(anchors[:, 0]) < -0.05)[-1] + 1 :, 1] += 0.05
    return replace(job, model=replace(job.model, anchors=anchors))


def _in_8_bits(summary: str, cause: Cause, **how: Any) -> Fault:
    return Fault(f"{summary}, in 8 bits", _UINT8, cause=cause, **how)


def _other_activation(job: Job) -> Job:
    other = "sigmoid" if job.model.spec.activation == "softmax" else "softmax"
    return _with_spec(activation=other)(job)


def _faded_calibration(job: Job) -> Job:
    """Fade the calibration images' colours, so that the measured ranges are too small."""
    greys = [image.mean(axis=2, keepdims=True) for image in job.images]
    return replace(
        job, images=[grey + 0.3 * (i - grey) for i, grey in zip(job.images, greys, strict=True)]
    )


def _other_pixel_range(job: Job) -> Job:
    return replace(job, calibration_range=(0.0, 1.0 if job.model.spec.std == (1.0,) else 255.0))


def _mo_config(spec: Spec) -> str:
    points = {
        "start_points": ["Postprocessor/Shape", "Postprocessor/ToFloat"],
        "end_points": ["detection_boxes", "detection_scores", "num_detections"],
    }
    return json.dumps([{"id": "postprocessor", "match_kind": "points", "instances": points}])


_FLOAT, _UINT8, _IR = (PATHS[n] for n in ("tflite_float", "tflite_uint8", "ir_detection_output"))
_ONNX = PATHS["onnx_float"]
_GRAPH, _MODEL = "faulty/graph.pb", "faulty/model.tflite"

FAULTS: dict[str, Fault] = {
    Cause.CORRUPT_FILE: Fault(
        "a file truncated to half its size",
        _FLOAT,
        recipe={"damage": lambda content: content[: len(content) // 2]},
    ),
    Cause.TEXT_BINARY_MISMATCH: Fault(
        "a frozen graph saved as .pbtxt", replace(PATHS["frozen_graph"], file="faulty/graph.pbtxt")
    ),
    Cause.TRAINING_GRAPH: Fault("the training graph", _path("training_graph", _GRAPH)),
    Cause.TRAINING_MODE: Fault("exported without model.eval()", _ONNX, {"training": True}),
    Cause.TRACED_CONSTANT: Fault(
        "a detection count traced on a blank image", _ONNX, {"traced_count": 0}
    ),
    Cause.NOT_FROZEN: Fault("a graph saved before freezing", _path("unfrozen_graph", _GRAPH)),
    Cause.CONVERTER_INPUT: Fault("tflite_graph.pb as the model", _path("converter_input", _GRAPH)),
    Cause.WRONG_EXPORTER: Fault(
        "the serving SavedModel, converted", _path("forced_into_tflite", _MODEL)
    ),
    Cause.NOT_A_DETECTOR: Fault("the network as a classifier", _path("classifier", _MODEL)),
    Cause.UNSAFE_OP: Fault("a tf.py_func left in the graph", _path("with_python_callback", _GRAPH)),
    Cause.VERSION_SKEW: Fault(
        "dynamic range for a TFLite 1.13 device",
        PATHS["tflite_dynamic"],
        recipe={"targets": ("tflite==1.13",)},
    ),
    Cause.MO_CONFIG_MISMATCH: Fault(
        "a Model Optimizer JSON for another graph",
        recipe={"side_files": {"transformations.json": _mo_config}},
    ),
    Cause.NOT_EDGETPU_READY: Fault(
        "float for the Edge TPU", _FLOAT, recipe={"targets": ("edgetpu",)}
    ),
    Cause.HOST_MISMATCH: Fault(
        "no metadata for MediaPipe", _FLOAT, recipe={"targets": ("mediapipe",)}
    ),
    Cause.CANNOT_RUN: Fault(
        "a vendor's own post-processing operator",
        _FLOAT,
        recipe={
            "damage": lambda content: content.replace(b"TFLite_Detection", b"Vendor_Detection")
        },
        outcome=Outcome.INCONCLUSIVE,
    ),
    Cause.DUMMY_RANGES: Fault("default ranges of 0..6", _path("with_dummy_ranges", _MODEL)),
    Cause.INPUT_RANGE: Fault(
        "calibrated on 0..1", _UINT8, change=lambda job: replace(job, calibration_range=(0.0, 1.0))
    ),
    Cause.QUANTIZATION_LOSS: Fault("calibrated on faded images", _UINT8, change=_faded_calibration),
    Cause.NORMALIZATION: Fault("mean and scale applied twice", _IR, {"normalizations": 2}),
    Cause.CHANNEL_ORDER: Fault(
        "red and blue swapped in the graph", options={"reverse_channels": True}
    ),
    Cause.INPUT_SIZE: Fault("exported 64 pixels larger", change=_larger_input),
    Cause.RESIZE_MODE: Fault(
        "the application letterboxes", recipe={"declared": {"resize": "letterbox"}}
    ),
    Cause.WEIGHTS_DIFFER: Fault("an earlier checkpoint", recipe={"weights": checkpoints.earlier}),
    Cause.SCORE_CONVERTER: Fault("softmax for sigmoid, or the reverse", change=_other_activation),
    Cause.ANCHORS: Fault("anchors a quarter larger", change=_larger_anchors),
    Cause.BOX_CODER: Fault(
        "box scales of 5, 5, 10, 10", change=_with_spec(box_scales=(5.0, 5.0, 10.0, 10.0))
    ),
    Cause.NMS_MODE: Fault("the exporter's class-blind NMS", _FLOAT, outcome=Outcome.WARN),
    Cause.SCORE_THRESHOLD: Fault("a threshold of 0.95", change=_with_spec(score_threshold=0.95)),
    Cause.DETECTION_CAP: Fault("one detection at most", change=_with_spec(max_detections=1)),
    Cause.UNWRITTEN_SLOTS: Fault(
        "a threshold of 0.3, and the application ignores the count",
        change=_with_spec(score_threshold=0.3),
        recipe={"declared": {"reads_count": False}},
    ),
    Cause.OUTPUT_ORDER: Fault(
        "a TF2 export, read in TF1's order",
        PATHS["tflite_tf2_float"],
        recipe={"declared": {"outputs": ["boxes", "classes", "scores", "count"]}},
    ),
    Cause.BOX_ORDER: Fault(
        "TensorFlow's offsets into DetectionOutput", _IR, {"reorder_offsets": False}
    ),
    Cause.CLASS_OFFSET: Fault(
        "a graph that counts classes from 0", _path("classes_from_zero", _GRAPH)
    ),
    Cause.LABEL_MAP: Fault(
        "a label map that counts from 0",
        recipe={"side_files": {"label_map.pbtxt": lambda spec: label_map(spec.labels, 0)}},
    ),
    Cause.CONFIG_MISMATCH: Fault(
        "a pipeline.config with seven more classes",
        recipe={
            "side_files": {
                "pipeline.config": lambda s: pipeline_config(replace(s, classes=s.classes + 7))
            }
        },
    ),
    "dead-class": _in_8_bits(
        "a class that never fires", Cause.WEIGHTS_DIFFER, recipe={"weights": checkpoints.dead_class}
    ),
    "swapped-classes": _in_8_bits(
        "two classes swapped", Cause.WEIGHTS_DIFFER, recipe={"weights": checkpoints.swapped_classes}
    ),
    "dead-map": _in_8_bits(
        "a feature map that never fires",
        Cause.WEIGHTS_DIFFER,
        recipe={"weights": checkpoints.dead_map},
    ),
    "shifted-map": _in_8_bits(
        "one feature map's anchors shifted", Cause.ANCHORS, change=_shifted_map
    ),
    "width-scale": _in_8_bits(
        "a width scale of 4 for 5",
        Cause.BOX_CODER,
        change=_with_spec(box_scales=(10.0, 10.0, 5.0, 4.0)),
    ),
}

_YOLO_IR, _YOLO_QDQ = PATHS["ir_yolo"], PATHS["onnx_yolo_qdq"]
YOLO_FAULTS: dict[str, Fault] = {
    # YOLOX's undecoded boxes are small numbers, which can share a range with the scores.
    Cause.SHARED_RANGE: Fault(
        "pixel boxes and scores quantized together (not yolox)",
        _YOLO_QDQ,
        {"decoding_in_float": False},
        styles=("yolo_v8", "yolo_v5"),
    ),
    Cause.INPUT_RANGE: Fault(
        "calibrated on 0..255 for 0..1, or the reverse", _YOLO_QDQ, change=_other_pixel_range
    ),
    Cause.NORMALIZATION: Fault("an extra division by 255 in the graph", _YOLO_IR, {"scale": 255.0}),
    Cause.CHANNEL_ORDER: replace(FAULTS[Cause.CHANNEL_ORDER], path=_YOLO_IR),
    Cause.INPUT_SIZE: FAULTS[Cause.INPUT_SIZE],
    Cause.WEIGHTS_DIFFER: FAULTS[Cause.WEIGHTS_DIFFER],
    Cause.SCORE_THRESHOLD: Fault(
        "a threshold of 0.95 in the built-in NMS (only yolo_v8)",
        PATHS["onnx_yolo_nms"],
        change=_with_spec(score_threshold=0.95),
        styles=("yolo_v8",),
    ),
    Cause.METADATA_MISMATCH: Fault(
        "class names in another order in the metadata (not yolox)",
        change=_with_spec(colour_classes=(2, 1, 0)),
        styles=("yolo_v8", "yolo_v5"),
    ),
}


def faults_for(spec: Spec) -> dict[str, Fault]:
    """Return the faults that can be planted in this model."""
    if not spec.is_yolo:
        return FAULTS
    return {name: f for name, f in YOLO_FAULTS.items() if not f.styles or spec.style in f.styles}


def recipe_for(causes: Sequence[str], spec: Spec = SPECS[DEFAULT_MODEL]) -> Recipe:
    """Return the recipe for one export that has all of these faults."""
    causes, known = list(dict.fromkeys(causes)), faults_for(spec)
    if unknown := [cause for cause in causes if cause not in known]:
        raise UsageError(
            f"There is no fault {unknown[0]!r} for {spec.name}. See `ssdgate generate --list`."
        )
    faults = [known[cause] for cause in causes]
    default = _YOLO_IR if spec.is_yolo else _FLOAT
    path, *others = [fault.path for fault in faults if fault.path] or [default]
    options = {name: value for fault in faults for name, value in fault.options.items()}
    takes_options = spec.is_yolo or path.exporter in (_FLOAT.exporter, _IR.exporter, _ONNX.exporter)
    if any(other != path for other in others) or (options and not takes_options):
        raise UsageError(f"No one export can have {' and '.join(causes)}. Generate each alone.")
    fields: dict[str, Any] = {}
    for name, value in (item for fault in faults for item in fault.recipe.items()):
        fields[name] = fields.get(name, {}) | value if isinstance(value, dict) else value
    return Recipe(
        causes=tuple(str(known[name].cause or name) for name in causes),
        path=replace(path, options=path.options | options),
        changes=tuple(fault.change for fault in faults if fault.change),
        **fields,
    )
