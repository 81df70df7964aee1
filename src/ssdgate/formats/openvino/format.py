"""The record of OpenVINO IR."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ssdgate.base import remedies as r
from ssdgate.base.remedies import AvoidFastKernels, Remedy, ReverseChannels, SetNms
from ssdgate.base.scaling import PIXELS
from ssdgate.base.wording import worded
from ssdgate.formats.detector import Detector, Program
from ssdgate.formats.export_job import Form, Tools
from ssdgate.formats.model_file import FileFormat, Runtime, by_position
from ssdgate.formats.op_table import table_of
from ssdgate.formats.openvino import file, model

_PORT = '<port id="{}" precision="FP32"><dim>1</dim></port>'


def smallest_ir(version: int = 11, opset: str = "opset1") -> str:
    first, second = _PORT.format(0), _PORT.format(1)
    return f"""<net name="probe" version="{version}"><layers>
<layer id="0" name="x" type="Parameter" version="opset1">
<data shape="1" element_type="f32"/><output>{first}</output></layer>
<layer id="1" name="y" type="Relu" version="{opset}">
<input>{first}</input><output>{second}</output></layer>
<layer id="2" name="z" type="Result" version="opset1"><input>{first}</input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>"""


def _snippet(path: str, detector: Detector) -> Iterator[str]:
    yield f'model = ov.compile_model({path!a}, "CPU", {{"INFERENCE_PRECISION_HINT": "f32"}})'
    yield f"outputs = model({{{detector.input.tensor.position}: x}})"
    yield by_position(detector)


def _word(remedy: Remedy) -> str:
    match remedy:
        case ReverseChannels():
            return (
                "Reverse the channels in one place only (--reverse_input_channels, or "
                "reverse_channels())."
            )
        case AvoidFastKernels():
            return (
                "Quantize the float model with nncf.quantize(model, dataset, advanced_parameters="
                "nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)), or "
                "ship FP16: 8-bit sums can overflow on CPUs without VNNI."
            )
        case SetNms("per_class"):
            return (
                "To keep them, suppress within each class: decrease_label_id=false in "
                "DetectionOutput, or use_class_agnostic_nms: false in pipeline.config."
            )
    return worded(remedy)


IR = FileFormat(
    "openvino",
    model.is_ir,
    model.read,
    companions=file.companions,
    suffix=".xml",
    named_like=lambda path: path.suffix.lower() == ".xml" and bool(file.companions(path)),
    ports=model.ports,
    snippet=_snippet,
    word=_word,
    tools=Tools(
        package="openvino",
        patches=frozenset(
            {SetNms, r.SetBoxScales, r.UseAnchorsOf, r.SetScoreConverter, ReverseChannels}
            | {r.Rescale, r.Recalibrate, r.KeepInFloat}
        ),
        sources=("saved_model", "frozen_graph", "onnx", "openvino", "tflite"),
        kinds={"openvino": ("model.xml", Form(layout="NCHW", scaling=PIXELS))},
    ),
    runtime=Runtime(
        name="openvino",
        extra="openvino",
        adapter=Path(__file__).with_name("adapter.py").read_text("utf-8"),
        probe=Program(
            files=lambda _: {"xml": smallest_ir().encode(), "bin": b""},
            input="0",
            outputs=("output:0",),
        ),
        imports="import openvino as ov",
        table=partial(table_of, "openvino"),
        lacked_before=("2020", "IR version 10"),  # open_model_zoo#755
        converting_for="Convert it with the mo or ovc of OpenVINO {}.",
        fast_kernels="integer kernels",
        planar=True,
    ),
)
