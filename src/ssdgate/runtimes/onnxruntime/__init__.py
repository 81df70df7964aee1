"""Describes ONNX Runtime."""

from collections.abc import Iterator
from functools import partial

from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.op_table import table_of
from ssdgate.runtimes.runtime import Program, Runtime, adapter_beside, feed, name_outputs


def _probe(_: object) -> dict[str, bytes]:
    from ssdgate.formats.onnx.editing import smallest_model

    return {"model": smallest_model()}


def _snippet(path: str, model: ModelFile) -> Iterator[str]:
    yield f'session = ort.InferenceSession({path!a}, providers=["CPUExecutionProvider"])'
    yield f"outputs = session.run(None, {feed(model, lambda tensor: tensor.ref)})"
    yield name_outputs(model)


ONNX_RUNTIME = Runtime(
    name="onnxruntime",
    formats=("onnx",),
    extra="onnx",
    adapter=adapter_beside(__file__),
    probe=Program(files=_probe, input="x", outputs=("y",)),
    imports="import onnxruntime as ort",
    snippet=_snippet,
    damage_errors="INVALID_PROTOBUF|INVALID_GRAPH|Type Error:|(Type|Shape)InferenceError",
    version_errors="Unsupported model IR version|official released onnx opset versions",
    avoiding_fast_kernels=(
        "Set graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL in its "
        "SessionOptions: 8-bit sums can overflow on CPUs without VNNI."
    ),
    op_table=partial(table_of, "onnx"),
    converting_for="Export it with an opset and an IR version that onnxruntime {} has.",
    fast_kernels="graph optimizations",
    channels_first=True,
)
