"""The record of TFLite."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ssdgate.base import remedies as r
from ssdgate.base.remedies import AvoidFastKernels, Remedy, SetNms
from ssdgate.base.wording import worded
from ssdgate.formats.detector import Detector, Precision, Program
from ssdgate.formats.edits import OrderOutputs
from ssdgate.formats.export_job import Form, Tools
from ssdgate.formats.model_file import FileFormat, Host, Runtime, by_position
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tflite import model
from ssdgate.formats.tflite.edgetpu import for_the_edge_tpu
from ssdgate.formats.tflite.file import POSTPROCESS
from ssdgate.formats.tflite.libraries import LIBRARIES, judge
from ssdgate.formats.tflite.metadata import is_uniform
from ssdgate.formats.tflite.smallest import smallest_flatbuffer


def _snippet(path: str, detector: Detector) -> Iterator[str]:
    source = detector.input.tensor
    yield f"model = Interpreter({path!a})"
    if source.shape and None in source.shape[1:]:
        yield f"model.resize_tensor_input({source.ref}, x.shape)"
    yield "model.allocate_tensors()"
    yield f'model.set_tensor(model.get_input_details()[{source.position}]["index"], x)'
    yield "model.invoke()"
    yield 'outputs = [model.get_tensor(out["index"]) for out in model.get_output_details()]'
    yield by_position(detector)


def _word(remedy: Remedy) -> str:
    if isinstance(remedy, AvoidFastKernels):
        return (
            "Run it without the XNNPACK delegate (experimental_op_resolver_type=OpResolverType."
            "BUILTIN_WITHOUT_DEFAULT_DELEGATES), or on another version of the runtime."
        )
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
    snippet=_snippet,
    word=_word,
    tools=Tools(
        package="tflite",
        patches=frozenset(
            {SetNms, r.SetBoxScales, r.UseAnchorsOf, r.SetScoreConverter, r.WriteMetadata}
            | {r.Recalibrate, r.KeepInFloat, OrderOutputs}
        ),
        sources=("saved_model", "frozen_graph", "tflite"),
        kinds={
            "tflite-float": ("model_float.tflite", Form()),
            "tflite-fp16": ("model_fp16.tflite", Form(precision=Precision.FLOAT16)),
            "tflite-int8": ("model_int8.tflite", Form(precision=Precision.INT8, dtype="int8")),
            "tflite-uint8": ("model_uint8.tflite", Form(precision=Precision.INT8, dtype="uint8")),
        },
    ),
    hosts=(
        Host("edgetpu", for_the_edge_tpu, "tflite-uint8", Precision.INT8),
        *(
            Host(name, partial(judge, name, needs), "tflite-uint8")
            for name, needs in LIBRARIES.items()
        ),
    ),
    runtime=Runtime(
        name="tflite",
        extra="litert",
        adapter=Path(__file__).with_name("adapter.py").read_text("utf-8"),
        probe=Program(files=lambda _: {"model": smallest_flatbuffer()}, input="0", outputs=("0",)),
        imports="from ai_edge_litert.interpreter import Interpreter",
        table=partial(table_of, "tflite"),
        converting_for="Convert it with the TFLiteConverter of TensorFlow {}.",
        fast_kernels="delegate",
        leaves_rows_unwritten=True,
    ),
)
