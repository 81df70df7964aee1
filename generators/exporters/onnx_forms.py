"""ONNX files: in torchvision's form, quantized by ONNX Runtime, and by tf2onnx."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from generators.exporters import checkpoint, onnx_graph, serving
from generators.job import Job
from generators.model import INPUT

_FLOAT = TensorProto.FLOAT


def end_to_end(
    job: Job,
    *,
    fp16: bool = False,
    external_data: bool = False,
    training: bool = False,
    traced_count: int | None = None,
    reverse_channels: bool = False,
) -> None:
    """Export as torchvision does: RGB in 0..1 as input, with normalization and NMS in the graph."""
    model, op = replace(job.model, weights=checkpoint.restore(job.checkpoint)), onnx_graph.Writer()
    mean, std = (
        np.reshape(values, (-1, 1, 1)) / 255 for values in (model.spec.mean, model.spec.std)
    )
    image = op.Div(
        op.Sub(op.Gather(INPUT, [2, 1, 0], axis=1) if reverse_channels else INPUT, mean), std
    )
    heads = onnx_graph.raw_heads(op, model, image, fp16=fp16, training=training)
    found = onnx_graph.detections(op, model, *heads)
    if traced_count is not None:
        found = [op.Slice(values, [0], [traced_count], [0]) for values in found]
    outputs: dict[str, tuple[str, int, list[Any]]] = {
        "boxes": (found[0], _FLOAT, ["n", 4]),
        "scores": (found[1], _FLOAT, ["n"]),
        "labels": (found[2], TensorProto.INT64, ["n"]),
    }
    onnx.save(
        op.finish(model.spec.size, outputs),
        job.output,
        save_as_external_data=external_data,
        location=f"{job.output.name}.data",
    )


def raw_heads(job: Job) -> None:
    """Export only the network, which takes a normalized image and returns offsets and logits."""
    model, op = replace(job.model, weights=checkpoint.restore(job.checkpoint)), onnx_graph.Writer()
    (offsets, logits), anchors = onnx_graph.raw_heads(op, model, INPUT), len(model.anchors)
    outputs = {
        "bbox_regression": (offsets, _FLOAT, [1, anchors, 4]),
        "cls_logits": (logits, _FLOAT, [1, anchors, model.spec.classes + 1]),
    }
    onnx.save(op.finish(model.spec.size, outputs), job.output)


def qdq(job: Job, *, operators: bool = False, signed_weights: bool = False) -> None:
    """Quantize with ONNX Runtime. With `operators`, it writes QLinearConv instead of QDQ pairs."""
    end_to_end(replace(job, output=(source := job.scratch / "float.onnx")))
    job = replace(job, calibration_range=job.calibration_range or (0.0, 1.0))
    quantize(
        job,
        source,
        INPUT,
        operators=operators,
        signed_weights=signed_weights,
        op_types_to_quantize=["Conv"],
    )


def quantize(
    job: Job,
    source: Path,
    input_name: str,
    *,
    operators: bool = False,
    signed_weights: bool = False,
    **options: Any,
) -> None:
    """Run `quantize_static` on a float file with an NCHW input, and pass it `options`."""
    from onnxruntime import quantization

    batches = ({input_name: image.transpose(0, 3, 1, 2)} for image in job.calibration())

    class Reader:
        def get_next(self) -> Any:
            return next(batches, None)

    # Sums of int8 weights overflow on CPUs without VNNI, unless those are reduced to 7 bits.
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source,
        job.output,
        Reader(),
        quant_format=quantization.QuantFormat["QOperator" if operators else "QDQ"],
        per_channel=True,
        activation_type=unsigned,
        weight_type=quantization.QuantType.QInt8 if signed_weights else unsigned,
        reduce_range=signed_weights,
        **options,
    )


def dynamic(job: Job) -> None:
    """Quantize only the weights, with ONNX Runtime."""
    from onnxruntime import quantization

    end_to_end(replace(job, output=(source := job.scratch / "float.onnx")))
    quantization.quantize_dynamic(
        source, job.output, op_types_to_quantize=["Conv"], weight_type=quantization.QuantType.QUInt8
    )


def optimized(job: Job, level: str, *, from_tensorflow: bool = False) -> None:
    """Save the graph as ONNX Runtime has optimized it. `level` is BASIC, EXTENDED or ALL."""
    import onnxruntime

    source = job.scratch / "unoptimized.onnx"
    (by_tf2onnx if from_tensorflow else end_to_end)(replace(job, output=source))
    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = getattr(levels, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(job.output)
    onnxruntime.InferenceSession(str(source), options, ["CPUExecutionProvider"])


def by_tf2onnx(job: Job) -> None:
    import tf2onnx

    outputs = ["detection_boxes", "detection_classes", "detection_scores", "num_detections"]
    tf2onnx.convert.from_graph_def(
        serving.serving_graph(job),
        input_names=[f"{serving.INPUT_NAME}:0"],
        output_names=[f"{name}:0" for name in outputs],
        opset=15,
        output_path=str(job.output),
    )
