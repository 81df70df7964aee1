"""Describes the TFLite format."""

from functools import partial

from ssdgate.base import remedies as r
from ssdgate.base.remedies import Remedy, SetNms
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import worded
from ssdgate.formats.edits import OrderOutputs, StoreFields
from ssdgate.formats.export_job import Kind, Tools
from ssdgate.formats.model_file import FileFormat, Host
from ssdgate.formats.tflite import model
from ssdgate.formats.tflite.edgetpu import for_the_edge_tpu
from ssdgate.formats.tflite.file import POSTPROCESS
from ssdgate.formats.tflite.libraries import LIBRARIES, judge
from ssdgate.formats.tflite.metadata import is_uniform
from ssdgate.graph.io_spec import IOSpec


def _word(remedy: Remedy) -> str:
    if isinstance(remedy, r.Rescale) and not is_uniform(remedy.takes):
        return (
            f"Move that scaling into the network, so that it takes {remedy.should_take}, and say "
            "so in its metadata."
        )
    if isinstance(remedy, SetNms) and remedy.option == "cap":
        return f"Export with --max_detections={remedy.value}."
    if isinstance(remedy, SetNms) and remedy.option == "class_cap":
        return (
            f"Set detections_per_class to {remedy.value} in its {POSTPROCESS} node before "
            "converting. No flag or config field of the API's exporters reaches it."
        )
    return worded(remedy)


TFLITE = FileFormat(
    "tflite",
    model.is_tflite,
    model.read,
    suffix=".tflite",
    named_like=lambda path: path.suffix.lower() in (".tflite", ".lite"),
    ports=model.ports,
    word=_word,
    tools=Tools(
        package="tflite",
        patches=frozenset(
            {SetNms, r.SetBoxScales, r.UseAnchorsOf, r.SetScoreConverter, r.WriteMetadata}
            | {r.Recalibrate, r.KeepInFloat, r.DecodeInFloat, r.UpsampleByResize}
            | {OrderOutputs, StoreFields}
        ),
        sources=("saved_model", "frozen_graph", "tflite", "onnx"),
        last_resorts=("onnx",),  # it needs an extra, and its converter has to guess layouts
        kinds={
            "tflite-float": Kind("model_float.tflite"),
            "tflite-fp16": Kind("model_fp16.tflite", Precision.FLOAT16),
            "tflite-int8": Kind("model_int8.tflite", Precision.INT8, IOSpec.of_type("int8")),
            "tflite-uint8": Kind("model_uint8.tflite", Precision.INT8, IOSpec.of_type("uint8")),
        },
    ),
    hosts=(
        Host("edgetpu", for_the_edge_tpu, "tflite-uint8", Precision.INT8),
        *(
            Host(name, partial(judge, name, needs), "tflite-uint8")
            for name, needs in LIBRARIES.items()
        ),
    ),
)
