"""Exports to OpenVINO IR."""

import importlib
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import openvino as ov
from openvino.preprocess import PrePostProcessor

from generators.exporters import serving, tflite, yolo_metadata
from generators.job import Job

Source = Literal["frozen_graph", "saved_model", "combined_nms", "tflite"]

# The operator sets moved to the top of the package in 2025.
ops: Any = importlib.import_module(
    "openvino.runtime.opset13" if ov.__version__.startswith("2024") else "openvino.opset13"
)


def convert(job: Job, source: Source = "frozen_graph", *, fp16: bool = False) -> None:
    """Convert as `ovc` does, which keeps TensorFlow's outputs and its NonMaxSuppression."""
    if source == "saved_model":
        path = job.scratch / "saved_model"
        serving.saved_model(replace(job, output=path / "saved_model.pb"))
    elif source == "tflite":
        path = job.scratch / "model.tflite"
        tflite.tf1_route(replace(job, output=path))
    else:
        path = job.scratch / "frozen_inference_graph.pb"
        nms: serving.NmsOp = "combined" if source == "combined_nms" else "V5"
        serving.frozen_graph(replace(job, output=path), nms)
    model = ov.convert_model(str(path), input=[1, *job.model.spec.size, 3])
    ov.save_model(model, str(job.output), compress_to_fp16=fp16)


def from_onnx(job: Job) -> None:
    from generators.exporters import onnx_forms  # only this path needs the onnx package

    onnx_forms.end_to_end(replace(job, output=(path := job.scratch / "model.onnx")))
    ov.save_model(ov.convert_model(str(path)), str(job.output), compress_to_fp16=False)


def from_yolo_onnx(job: Job, *, reverse_channels: bool = False, scale: float | None = None) -> None:
    """Convert a YOLO model's ONNX file. The options add preprocessing that it does not need."""
    from generators.exporters import yolo_onnx  # only this path needs the onnx package

    yolo_onnx.export(replace(job, output=(path := job.scratch / "model.onnx")))
    steps = PrePostProcessor(ov.convert_model(str(path)))
    steps.input().tensor().set_layout(ov.Layout("NCHW"))
    if reverse_channels:
        steps.input().preprocess().reverse_channels()
    if scale:
        steps.input().preprocess().scale(scale)
    ov.save_model(steps.build(), str(job.output), compress_to_fp16=False)
    yolo_metadata.write_beside_ir(job.output, job.model.spec)


def detection_output(
    job: Job,
    *,
    reverse_channels: bool = False,
    int8: bool = False,
    normalizations: int = 1,
    reorder_offsets: bool = True,
) -> None:
    """Write an IR as Model Optimizer did, with NCHW pixels as input and a [1, 1, N, 7] output."""
    source = job.scratch / "raw_heads.pb"
    source.write_bytes(tflite.converter_input(job).SerializeToString())
    heads = ov.convert_model(str(source), output=[f"{name}:0" for name in tflite.RAW_OUTPUTS])
    if int8:
        heads = _quantize(heads, job)
    spec = job.model.spec
    steps = PrePostProcessor(_append_detection_output(heads, job, reorder_offsets))
    steps.input().tensor().set_layout(ov.Layout("NCHW"))
    steps.input().model().set_layout(ov.Layout("NHWC"))
    if reverse_channels:
        steps.input().preprocess().reverse_channels()
    for _ in range(normalizations):
        steps.input().preprocess().mean([*spec.mean * 3][:3]).scale([*spec.std * 3][:3])
    model = steps.build()
    model.get_parameters()[0].set_friendly_name(serving.INPUT_NAME)
    model.input().get_tensor().set_names({serving.INPUT_NAME})
    ov.save_model(model, str(job.output), compress_to_fp16=False)


def _append_detection_output(heads: Any, job: Job, reorder_offsets: bool) -> Any:
    spec, anchors = job.model.spec, job.model.anchors
    encodings, scores = (result.input_value(0) for result in heads.get_results())
    x_first = [1, 0, 3, 2]
    halves = anchors[:, 2:] / 2
    corners = np.hstack([anchors[:, :2] - halves, anchors[:, :2] + halves])
    variances = np.broadcast_to(1 / np.array(spec.box_scales), corners.shape)
    priors = np.stack([corners, variances])[..., x_first].reshape(1, 2, -1).astype(np.float32)
    rows = ops.detection_output(
        ops.reshape(
            ops.gather(encodings, x_first, 2) if reorder_offsets else encodings, [1, -1], False
        ),
        ops.reshape(scores, [1, -1], False),
        ops.constant(priors),
        {
            "background_label_id": 0,
            "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
            "normalized": True,
            "clip_after_nms": True,
            "confidence_threshold": spec.score_threshold,
            "nms_threshold": spec.nms_iou,
            "top_k": 100,
            "keep_top_k": [spec.max_detections],
        },
    )
    return ov.Model([rows], heads.get_parameters(), spec.name)


def _quantize(model: Any, job: Job) -> Any:
    import nncf  # only this path needs it
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    # The default averages each image's extremes, which clips the rare activations of objects.
    ranges = nncf.AdvancedQuantizationParameters(
        activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX
    )
    images = job.calibration()
    return nncf.quantize(
        model, nncf.Dataset(images), subset_size=len(images), advanced_parameters=ranges
    )
