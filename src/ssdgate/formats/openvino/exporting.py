"""Exports an IR: the source's network with DetectionOutput or raw outputs, or the whole source."""

import importlib
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from defusedxml.ElementTree import fromstring
from openvino.preprocess import PrePostProcessor

from ssdgate.base.errors import CannotError
from ssdgate.base.tolerances import Precision
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.export_job import STAMP, ExportJob
from ssdgate.formats.openvino.file import OPS, model_info
from ssdgate.formats.openvino.model import read
from ssdgate.formats.openvino.patching import priors_of
from ssdgate.graph.graph import Graph, Node, Op
from ssdgate.graph.io_spec import IOSpec

# The operator sets moved to the top of the package in 2025.
ops: Any = importlib.import_module(
    "openvino.runtime.opset13" if ov.__version__.startswith("2024") else "openvino.opset13"
)
_CUT_AT_THE_HEADS = ("saved_model", "frozen_graph", "tflite")


def export(job: ExportJob) -> None:
    source, spec = job.source, job.spec
    with tempfile.TemporaryDirectory() as folder:
        can_be_cut = source.format in _CUT_AT_THE_HEADS and source.heads
        if can_be_cut and {*spec.roles} <= {"rows", "encodings", "scores"}:
            model = _from_the_network(job, Path(folder))
        else:
            model = _whole(job, Path(folder))
        if spec.input.tensor.label:
            model.get_parameters()[0].set_friendly_name(spec.input.tensor.label)
            model.input(0).get_tensor().add_names({spec.input.tensor.label})
        if spec.channels.value == "bgr":
            model.set_rt_info("True", ["conversion_parameters", "reverse_input_channels"])
        _keep_model_info(model, job.replaces)
        model.set_rt_info(STAMP, "origin")
        float16 = job.precision in (Precision.FLOAT16, Precision.DYNAMIC)
        ov.save_model(model, str(job.output), compress_to_fp16=float16)


def at_size(path: Path, output: Path, size: tuple[int, int]) -> Path:
    """Write a copy whose input has this size and a batch of one, and return its path."""
    model = ov.Core().read_model(path)
    model.reshape({0: [1, *size, 3] if read(path).input.layout == "NHWC" else [1, 3, *size]})
    ov.save_model(model, str(output), compress_to_fp16=False)
    return output


def _keep_model_info(model: Any, replaced: Path | None) -> None:
    """Copy the replaced file's settings for Model API, such as its labels, to the model."""
    if replaced:
        for name, value in model_info(fromstring(replaced.read_bytes())).items():
            model.set_rt_info(value, ["model_info", name])


def _from_the_network(job: ExportJob, folder: Path) -> Any:
    from ssdgate.formats.tflite.network import RAW_OUTPUTS, float_network

    spec, trained = job.spec, job.source.network_scaling
    network = float_network(job.source, trained, "rgb", logits=spec.logits)
    (file := folder / "network.tflite").write_bytes(network.pack())
    model = _quantized_if_asked(ov.convert_model(str(file)), job, IOSpec.of_type(scaling=trained))
    heads = {
        role: next(r for r in model.get_results() if name in r.output(0).get_names()).input_value(0)
        for role, name in zip(("encodings", "scores"), RAW_OUTPUTS, strict=True)
    }
    heads |= {} if "scores" in spec.roles else {"rows": _detection_output(job, **heads)}
    for role, tensor in spec.outputs:
        heads[role].get_tensor().set_names({tensor.label})
    model = ov.Model(
        [heads[role] for role in spec.roles or ["rows"]], model.get_parameters(), "ssd"
    )
    if not (spec.known_scaling or trained).is_close(trained):
        # The input is not normalized, so its name must not say that it is.
        model.get_parameters()[0].set_friendly_name("image_tensor")
        model.input(0).get_tensor().set_names({"image_tensor"})
    return _with_preprocessing(model, IOSpec.of_type(scaling=trained), spec)


def _detection_output(job: ExportJob, encodings: Any, scores: Any) -> Any:
    (coder, classes), nms, base = job.decoding(), job.nms, job.spec.class_base.value
    if missing := classes + base - scores.get_shape()[-1]:  # its background column
        ends = ([0, 0, max(missing, 0)], [0, 0, 0])
        scores = (
            ops.pad(scores, *np.array(ends, "i8"), "constant")
            if missing > 0
            else ops.gather(scores, np.arange(1, classes + 1), 2)
        )
    rows = ops.detection_output(
        ops.reshape(ops.gather(encodings, [1, 0, 3, 2], 2), [1, -1], False),
        ops.reshape(scores, [1, -1], False),
        ops.constant(priors_of(coder)),
        {
            "background_label_id": base - 1,
            "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
            "normalized": True,
            "clip_before_nms": nms.clip_first,
            "clip_after_nms": True,
            "confidence_threshold": float(nms.score_threshold),
            "nms_threshold": float(nms.iou),
            "top_k": nms.top_k or -1,
            "keep_top_k": [nms.max_detections or 100],
        },
    )
    rows.set_friendly_name("DetectionOutput")
    rows.output(0).get_tensor().set_names({"detection_out"})
    return rows.output(0)


def _whole(job: ExportJob, folder: Path) -> Any:
    source, kept = job.source, job.outputs_of_the_source()
    if source.format == "openvino":
        model = ov.Core().read_model(source.path)
    elif source.format == "onnx":
        model = ov.convert_model(str(source.path))
    elif source.format == "tflite":
        raise CannotError(
            "From TFLite, ssdgate makes an IR only of an SSD's heads. Give the model that the "
            "TFLite file was made from."
        )
    else:
        from ssdgate.formats.tensorflow.freezing import frozen_bytes  # imports TensorFlow

        (file := folder / "graph.pb").write_bytes(frozen_bytes(source.path))
        names = [f"{tensor.label}:0" for tensor, _ in kept]
        model = ov.convert_model(str(file), input=[1, *source.size, 3], output=names)
    results = []
    for number, (tensor, name) in enumerate(kept):
        results.append(model.get_results()[number if tensor.position is None else tensor.position])
        results[-1].output(0).get_tensor().set_names({name})
    records, model = model.get_rt_info(), ov.Model(results, model.get_parameters(), "ssd")
    for key in {*records} & {"conversion_parameters", "model_info"}:
        for name, value in getattr(records[key], "value", records[key]).items():  # wrapped in 2024
            model.set_rt_info(str(getattr(value, "value", value)), [key, name])
    model = _quantized_if_asked(model, job, source.spec)
    return _with_preprocessing(model, source.spec, job.spec) if job.spec.outputs else model


def _with_preprocessing(model: Any, takes: IOSpec, spec: IOSpec) -> Any:
    """Add the preprocessing that turns the input that `spec` describes into what `takes` does."""
    given, wanted = spec.known_scaling or takes.scaling.value, takes.scaling.value
    rescales, reverses = not given.is_close(wanted), spec.channels.value != takes.channels.value
    if (spec.layout, spec.dtype) == (takes.layout, takes.dtype) and not (rescales or reverses):
        return model
    steps = PrePostProcessor(model)
    image, needed = steps.input(0), given.inverse.then(wanted)
    image.tensor().set_layout(ov.Layout(spec.layout))
    image.tensor().set_element_type(ov.Type(np.dtype(spec.dtype)))
    image.model().set_layout(ov.Layout(takes.layout))
    if reverses:
        image.preprocess().reverse_channels()
    if rescales:
        image.preprocess().convert_element_type(ov.Type.f32)
        image.preprocess().mean([*needed.mean]).scale([*needed.std])
    return steps.build()


def _quantized_if_asked(model: Any, job: ExportJob, takes: IOSpec) -> Any:
    if job.precision is not Precision.INT8:
        return model
    import nncf  # only this needs it
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    images = [*job.calibration(takes.scaling.value, takes.channels.value, takes.layout)]
    # The default averages each image's extremes, which clips the rare activations of objects.
    advanced = nncf.AdvancedQuantizationParameters(
        activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
        overflow_fix=nncf.OverflowFix.ENABLE,
    )
    dataset = nncf.Dataset([image.astype(takes.dtype) for image in images])
    return nncf.quantize(
        model,
        dataset,
        subset_size=len(images),
        preset=nncf.QuantizationPreset.MIXED,  # a SiLU's outputs are far from symmetric
        ignored_scope=nncf.IgnoredScope(names=_decoding_layers(model), validate=False),
        advanced_parameters=advanced,
    )


def _decoding_layers(model: Any) -> list[str]:
    graph = Graph(
        Node(
            layer.get_name(),
            OPS.get(layer.get_type_name(), Op.OTHER),
            tuple(source.get_node().get_name() for source in layer.input_values()),
            label=layer.get_friendly_name(),
        )
        for layer in model.get_ordered_ops()
    )
    return sorted({graph.nodes[name].label for name in decoding_nodes(graph)})
