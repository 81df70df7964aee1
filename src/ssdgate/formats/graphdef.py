"""Frozen TensorFlow graphs, and the other graphs that look like them."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2, meta_graph_pb2, types_pb2

from ssdgate.detection.types import Array
from ssdgate.findings import Cause, cannot_run
from ssdgate.formats import limits
from ssdgate.formats.artifact import Detector, Files, Precision, SupportingFileError
from ssdgate.formats.graph import Graph, Node, Tensor
from ssdgate.formats.graph_outputs import API_OUTPUTS, trace_outputs
from ssdgate.formats.image_input import find_image_input
from ssdgate.formats.kernels import read_kernels
from ssdgate.formats.op_tables import table_of
from ssdgate.formats.tf_dataflow import dataflow
from ssdgate.formats.tf_safety import all_nodes, screen_graph

_DTYPES = {"DT_FLOAT": "float32", "DT_HALF": "float16", "DT_DOUBLE": "float64"}
_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_EXPORT = "export_inference_graph.py (TF1) or exporter_main_v2.py (TF2)"
_TEXT_GRAPH = re.compile(rb'(\xef\xbb\xbf)?\s*node\s*\{\s*name:\s*"[^"]*"\s*op:')


def opens_like_a_graph(head: bytes) -> bool:
    # Field 1, a node, which opens with field 1, its name.
    return re.match(rb"\n[\x80-\xff]{0,4}[\x00-\x7f]\n", head) is not None


def is_binary(head: bytes, path: Path) -> bool:
    return opens_like_a_graph(head) and _parse(graph_pb2.GraphDef, path, lambda g: g) is not None


def is_text(head: bytes, path: Path) -> bool:
    return _TEXT_GRAPH.match(head) is not None


def is_checkpoint(head: bytes, path: Path) -> bool:
    # The graph beside a checkpoint opens with the list of its operators.
    return head.startswith(b"\n") and (
        _parse(meta_graph_pb2.MetaGraphDef, path, lambda meta: meta.graph_def) is not None
    )


def is_checkpoint_index(head: bytes, path: Path) -> bool:
    return (
        path.suffix == ".index"
        and path.stat().st_size <= limits.SIDE_FILE_BYTES
        and path.read_bytes().endswith(_TABLE_MAGIC)
    )


def checkpoint_files(meta: Path) -> list[Path]:
    return [index for index in [meta.with_suffix(".index")] if index != meta and index.is_file()]


def read_checkpoint_index(path: Path) -> Detector:
    raise _not_frozen("It is a checkpoint: the values of variables, with no graph to run.")


def read(path: Path) -> Detector:
    graph_def = graph_pb2.GraphDef.FromString(path.read_bytes())
    refuse_unless_frozen({node.op for node in graph_def.node})
    screen_graph(graph_def)
    graph = dataflow(graph_def)
    inputs = [
        describe(f"{node.name}:0", node.name, node.attr["dtype"].type, _shape(node), node.name)
        for node in graph_def.node
        if node.op == "Placeholder"
    ]
    outputs = {
        name: Tensor(node.ref, name, name)
        for name, node in graph.nodes.items()
        if node.ref and node.inputs and (name in API_OUTPUTS or not graph.consumers[name])
    }
    return detector(graph_def, graph, inputs, outputs, lambda _: {"graph": path.read_bytes()})


def read_text(path: Path) -> Detector:
    ops = re.findall(r'\bop:\s*"(\w+)"', path.read_text(errors="replace"))
    refuse_unless_frozen(set(ops))
    problem = cannot_run("It is a graph in text form, which ssdgate does not run.")
    raise SupportingFileError(
        str(problem), cause=problem.cause, outcome=problem.outcome, fix="Check the binary .pb."
    )


def read_checkpoint(path: Path) -> Detector:
    graph_def = meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes()).graph_def
    refuse_unless_frozen({node.op for node in graph_def.node})
    raise _not_frozen()


def refuse_unless_frozen(ops: set[str]) -> None:
    if "TFLite_Detection_PostProcess" in ops:
        raise converter_input("It holds TFLite_Detection_PostProcess, which TensorFlow cannot run.")
    if any(re.match("(Resource)?Apply|Conv2DBackpropFilter", op) for op in ops):
        raise SupportingFileError(
            "It is a training graph, with gradients and an optimizer.",
            cause=Cause.TRAINING_GRAPH,
            fix=f"Export the checkpoint with {_EXPORT}, and check the result.",
        )
    if ops & _VARIABLES:
        raise _not_frozen()


def converter_input(evidence: str) -> SupportingFileError:
    return SupportingFileError(
        f"It is input for the TFLite converter, not a model. {evidence}",
        cause=Cause.CONVERTER_INPUT,
        fix="Convert it with tf.lite.TFLiteConverter, and check the .tflite file.",
    )


def describe(ref: str, label: str, dtype: int, shape: Any, node: str) -> Tensor:
    name = types_pb2.DataType.Name(dtype)
    sizes = tuple(dim.size if dim.size > 0 else None for dim in shape.dim)
    known = sizes or (None if shape.unknown_rank or name != "DT_STRING" else ())
    return Tensor(ref, label, node, known, _DTYPES.get(name, name[3:].lower()))


def detector(
    graph_def: Any,
    graph: Graph,
    inputs: Sequence[Tensor],
    outputs: Mapping[str, Tensor],
    files: Files,
    tags: tuple[str, ...] = (),
) -> Detector:
    image = find_image_input(graph, inputs)
    wiring = trace_outputs(graph, outputs)
    return Detector(
        runtime="tensorflow",
        files=files,
        tags=tags,
        precision=_precision(graph_def),
        kernels=cache(lambda: read_kernels(graph, _kernel_layout)),
        needs=_needs(graph_def),
        input=image,
        outputs=wiring.outputs,
        heads=wiring.heads,
        nms=wiring.nms,
    )


def _needs(graph_def: Any) -> dict[str, bool]:
    """An attribute can be done without if it holds its default wherever it stands."""
    defaults, needs = table_of("tensorflow").defaults, {}
    functions = {function.signature.name for function in graph_def.library.function}
    for node in (node for node in all_nodes(graph_def) if node.op not in functions):
        needs[node.op] = False
        for name in (name for name in node.attr if not name.startswith("_")):
            feature = f"{node.op}.{name}"
            spare = feature in defaults and (
                node.attr[name].SerializeToString().hex() == defaults[feature]
            )
            needs[feature] = spare and needs.get(feature, True)
    return needs


def _kernel_layout(stored: Array, conv: Node) -> Array:
    height, width = stored.shape[:2]
    return (stored.reshape(height, width, 1, -1) if conv.depthwise else stored).transpose(
        3, 0, 1, 2
    )


def _not_frozen(
    message: str = "It is a graph whose variables have their values in a checkpoint.",
) -> SupportingFileError:
    return SupportingFileError(
        message,
        cause=Cause.NOT_FROZEN,
        fix=f"Export the checkpoint with {_EXPORT}, and check the result.",
    )


def _shape(placeholder: Any) -> Any:
    return placeholder.attr["shape"].shape


def _parse(message: Any, path: Path, graph_of: Callable[[Any], Any]) -> Any:
    if path.stat().st_size > limits.MODEL_BYTES:
        return None
    try:
        graph = graph_of(message.FromString(path.read_bytes()))
    except DecodeError:
        return None
    return graph if graph.node and all(node.name and node.op for node in graph.node) else None


def _precision(graph_def: Any) -> Precision:
    nodes = [*all_nodes(graph_def)]
    if any(node.op.startswith(("FakeQuant", "Quantize")) for node in nodes):
        return Precision.INT8
    if any(node.op == "Dequantize" for node in nodes):
        return Precision.DYNAMIC
    halves = (n.op == "Const" and n.attr["dtype"].type == types_pb2.DT_HALF for n in nodes)
    return Precision.FLOAT16 if any(halves) else Precision.FLOAT32
