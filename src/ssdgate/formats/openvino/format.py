"""Describes the OpenVINO IR format."""

from ssdgate.base import remedies as r
from ssdgate.base.remedies import Remedy, ReverseChannels, SetNms
from ssdgate.base.scaling import PIXELS
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import worded
from ssdgate.formats.edits import StoreFields
from ssdgate.formats.export_job import Kind, Tools
from ssdgate.formats.model_file import FileFormat
from ssdgate.formats.openvino import file, model
from ssdgate.graph.io_spec import IOSpec

_TAKES_PIXELS = IOSpec.of_type(layout="NCHW", scaling=PIXELS)


def _word(remedy: Remedy) -> str:
    match remedy:
        case ReverseChannels():
            return (
                "Reverse the channels in one place only (--reverse_input_channels, or "
                "reverse_channels())."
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
    word=_word,
    tools=Tools(
        package="openvino",
        patches=frozenset(
            {SetNms, r.SetBoxScales, r.UseAnchorsOf, r.SetScoreConverter, ReverseChannels}
            | {r.Rescale, r.Recalibrate, r.KeepInFloat, r.DecodeInFloat, StoreFields}
        ),
        sources=("saved_model", "frozen_graph", "onnx", "openvino", "tflite"),
        kinds={
            "openvino": Kind("model.xml", spec=_TAKES_PIXELS),
            "openvino-int8": Kind("model_int8.xml", Precision.INT8, _TAKES_PIXELS),
        },
    ),
)
