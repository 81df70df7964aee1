"""TFLite files, by the Object Detection API's TF1 and TF2 routes."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from generators.exporters import checkpoint, serving
from generators.exporters.metadata import with_metadata
from generators.exporters.network import Variables, convert_scores, fake_quantize, raw_heads
from generators.job import Job
from generators.specs import Spec
from ssdgate.formats.tflite.file import POSTPROCESS

Precision = Literal["float32", "fp16", "dynamic", "int8", "uint8", "qat"]

INPUT_NAME = "normalized_input_image_tensor"
RAW_OUTPUTS = ("raw_outputs/box_encodings", "raw_outputs/class_predictions")


def tf1_route(
    job: Job,
    precision: Precision = "float32",
    *,
    regular_nms: bool = False,
    postprocess: bool = True,
    metadata: bool = False,
    default_ranges: tuple[float, float] | None = None,
    reverse_channels: bool = False,
) -> None:
    graph = converter_input(
        job, quantization_aware=precision == "qat", reverse_channels=reverse_channels
    )
    outputs = list(RAW_OUTPUTS)
    if postprocess:
        append_postprocess(graph, job.model.spec, regular_nms=regular_nms)
        outputs = [POSTPROCESS, *(f"{POSTPROCESS}:{port}" for port in (1, 2, 3))]
    source = job.scratch / "tflite_graph.pb"
    source.write_bytes(graph.SerializeToString())
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(source), [INPUT_NAME], outputs, {INPUT_NAME: [1, *job.model.spec.size, 3]}
    )
    if precision == "qat" or default_ranges:
        converter.inference_type = tf.uint8
        # The input has one range, which must hold every channel's.
        ends = (np.array([[0], [255]]) - job.model.spec.mean) / job.model.spec.std
        std = float(255 / np.ptp(ends))
        converter.quantized_input_stats = {INPUT_NAME: (float(-ends.min() * std), std)}
        converter.default_ranges_stats = default_ranges
    else:
        _set_precision(converter, job, precision)
    converter.allow_custom_ops = True
    content = converter.convert()
    job.output.write_bytes(with_metadata(content, job.model.spec) if metadata else content)


def tf2_route(job: Job, precision: Precision = "float32", *, regular_nms: bool = False) -> None:
    model = job.model
    ranges = checkpoint.trained_ranges(job) if precision == "qat" else None
    implements = tf.compat.v1.NameAttrList(name=POSTPROCESS)
    _set_attributes(implements.attr, postprocess_options(model.spec, regular_nms))

    # The converter swaps this function for the operator; TensorFlow itself runs the stub.
    def stub(encodings: Any, scores: Any, anchors: Any) -> tuple[Any, ...]:
        return tuple(
            tf.constant(0.0, name=name) for name in ("boxes", "classes", "scores", "count")
        )

    def serve(image: Any, variable: Variables) -> Any:
        image = fake_quantize(image, -1.0, 1.0) if ranges else image
        encodings, logits = raw_heads(model, image, variable, ranges)
        postprocess = tf.function(stub, experimental_implements=str(implements), autograph=False)
        # Reversed as the API does, which gives its order: scores, boxes, count, classes.
        return postprocess(encodings, convert_scores(model, logits), tf.constant(model.anchors))[
            ::-1
        ]

    folder = job.scratch / "saved_model"
    checkpoint.save_module(
        job, folder, tf.TensorSpec([1, *model.spec.size, 3], name="input"), serve
    )
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    _set_precision(converter, job, precision)
    converter.allow_custom_ops = True
    job.output.write_bytes(converter.convert())


def from_serving_graph(job: Job) -> None:
    """Convert the serving graph, whose NonMaxSuppression becomes TFLite's built-in operator."""
    # With this threshold NMS selects fewer boxes than its maximum, which tests the padding.
    model = replace(job.model, spec=replace(job.model.spec, score_threshold=0.04))
    graph = serving.serving_graph(replace(job, model=model), nms="V3")
    source = job.scratch / "frozen_inference_graph.pb"
    source.write_bytes(graph.SerializeToString())
    outputs = ["detection_boxes", "detection_classes", "detection_scores", "num_detections"]
    shapes = {serving.INPUT_NAME: [1, *job.model.spec.size, 3]}
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(source), [*shapes], outputs, shapes
    )
    job.output.write_bytes(converter.convert())


def converter_input(
    job: Job, *, quantization_aware: bool = False, reverse_channels: bool = False
) -> Any:
    """Return the frozen graph up to the heads. It takes a resized and normalized image."""
    model = job.model
    ranges = checkpoint.trained_ranges(job) if quantization_aware else None

    def build(variable: Variables) -> dict[str, Any]:
        image = tf.compat.v1.placeholder(tf.float32, [1, *model.spec.size, 3], name=INPUT_NAME)
        image = tf.reverse(image, [3]) if reverse_channels else image
        encodings, logits = raw_heads(model, image, variable, ranges)
        heads = dict(zip(RAW_OUTPUTS, (encodings, convert_scores(model, logits)), strict=True))
        return {**heads, "anchors": tf.constant(model.anchors)}

    return checkpoint.freeze(job, build)


def append_postprocess(graph: Any, spec: Spec, *, regular_nms: bool = False) -> None:
    node = graph.node.add(name=POSTPROCESS, op=POSTPROCESS, input=[*RAW_OUTPUTS, "anchors"])
    _set_attributes(node.attr, postprocess_options(spec, regular_nms))
    _set_attributes(node.attr, {"_output_quantized": True})
    node.attr["_output_types"].list.type.extend([tf.float32.as_datatype_enum] * 4)
    _set_attributes(node.attr, {"_support_output_type_float_in_quantized_op": True})


def postprocess_options(spec: Spec, regular_nms: bool) -> dict[str, Any]:
    return {
        "max_detections": spec.max_detections,
        "max_classes_per_detection": 1,
        "detections_per_class": 100,
        "use_regular_nms": regular_nms,
        "nms_score_threshold": spec.score_threshold,
        "nms_iou_threshold": spec.nms_iou,
        "num_classes": spec.classes,
        **{f"{axis}_scale": scale for axis, scale in zip("yxhw", spec.box_scales, strict=True)},
    }


def _set_attributes(attributes: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(attributes[name], {bool: "b", int: "i", float: "f"}[type(value)], value)


def _set_precision(converter: Any, job: Job, precision: Precision) -> None:
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if precision in ("int8", "uint8"):
        converter.representative_dataset = lambda: ([image] for image in job.calibration())
        converter.inference_input_type = tf.as_dtype(precision)
