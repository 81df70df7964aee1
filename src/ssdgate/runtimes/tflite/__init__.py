"""Describes LiteRT, tflite-runtime or TensorFlow Lite as a runtime."""

from collections.abc import Iterator
from functools import partial

from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tflite.smallest import smallest_flatbuffer
from ssdgate.runtimes.runtime import Program, Runtime, adapter_beside, name_outputs, nms_inputs


def _snippet(path: str, model: ModelFile) -> Iterator[str]:
    source = model.readable.input.tensor
    yield f"model = Interpreter({path!a})"
    if source.shape and None in source.shape[1:]:
        yield f"model.resize_tensor_input({source.ref}, x.shape)"
    yield "model.allocate_tensors()"
    for tensor, value in ((source, "x"), *nms_inputs(model)):
        yield f'model.set_tensor(model.get_input_details()[{tensor.position}]["index"], {value})'
    yield "model.invoke()"
    yield 'outputs = [model.get_tensor(out["index"]) for out in model.get_output_details()]'
    yield name_outputs(model)


TFLITE_RUNTIME = Runtime(
    name="tflite",
    formats=("tflite",),
    extra="litert",
    adapter=adapter_beside(__file__),
    probe=Program(files=lambda _: {"model": smallest_flatbuffer()}, input="0", outputs=("0",)),
    imports="from ai_edge_litert.interpreter import Interpreter",
    snippet=_snippet,
    damage_errors="valid Flatbuffer|model identifier|was not true|failed to (prepare|invoke)"
    "|invalidly specified",
    version_errors="Didn't find op for builtin opcode|builtin_code out of range",
    avoiding_fast_kernels=(
        "Run it without the XNNPACK delegate (experimental_op_resolver_type=OpResolverType."
        "BUILTIN_WITHOUT_DEFAULT_DELEGATES), or on another version of the runtime."
    ),
    op_table=partial(table_of, "tflite"),
    converting_for="Convert it with the TFLiteConverter of TensorFlow {}.",
    fast_kernels="delegate",
    leaves_rows_unwritten=True,
)
