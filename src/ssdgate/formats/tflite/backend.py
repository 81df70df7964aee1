"""The record of TFLite."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ssdgate.base.remedies import AvoidFastKernels, Remedy, SetNms
from ssdgate.base.wording import worded
from ssdgate.formats.backend import Backend, Host, Runtime, by_position
from ssdgate.formats.detector import Detector, Program
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tflite import model
from ssdgate.formats.tflite.edgetpu import for_the_edge_tpu
from ssdgate.formats.tflite.file import POSTPROCESS
from ssdgate.formats.tflite.libraries import LIBRARIES, judge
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
    if isinstance(remedy, SetNms) and remedy.option == "cap":
        return f"Export with --max_detections={remedy.value}."
    if isinstance(remedy, SetNms) and remedy.option == "class_cap":
        return (
            f"Set detections_per_class to {remedy.value} in its {POSTPROCESS} node before "
            "converting. No flag or config field of the API's exporters reaches it."
        )
    return worded(remedy)


TFLITE = Backend(
    "tflite",
    model.is_tflite,
    model.read,
    suffix=".tflite",
    named_like=lambda path: path.suffix.lower() in (".tflite", ".lite"),
    ports=model.ports,
    snippet=_snippet,
    word=_word,
    hosts=(
        Host("edgetpu", for_the_edge_tpu),
        *(Host(name, partial(judge, name, needs)) for name, needs in LIBRARIES.items()),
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
