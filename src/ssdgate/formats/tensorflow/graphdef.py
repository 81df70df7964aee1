"""Reads frozen TensorFlow graphs, and the graph inside a SavedModel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.base.tolerances import Precision
from ssdgate.detection.types import Array
from ssdgate.formats import pytorch
from ssdgate.formats.detector import Detector, Files
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tensorflow.dataflow import dataflow
from ssdgate.formats.tensorflow.exposing import is_inner
from ssdgate.formats.tensorflow.files import refuse_unless_frozen
from ssdgate.formats.tensorflow.opencv import refuse_if_for_opencv
from ssdgate.formats.tensorflow.safety import all_nodes, screen_graph
from ssdgate.graph.conv_weights import read_conv_weights
from ssdgate.graph.graph import Graph, Node, Ports, Tensor
from ssdgate.graph.image_input import find_image_input
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.detections import API_OUTPUTS
from ssdgate.heads.head import Network
from ssdgate.heads.registry import recognise_head

_DTYPES = {
    "DT_FLOAT": "float32",
    "DT_HALF": "float16",
    "DT_DOUBLE": "float64",
    "DT_INVALID": "unknown",
}


def read(path: Path) -> Detector:
    graph_def = graph_pb2.GraphDef.FromString(path.read_bytes())
    refuse_unless_frozen({node.op for node in graph_def.node})
    screen_graph(graph_def)
    refuse_if_for_opencv(path)
    graph = dataflow(graph_def)
    inputs, outputs = _inputs_and_outputs(graph_def, graph)
    return detector(graph_def, graph, inputs, outputs, lambda _: {"graph": path.read_bytes()})


def ports(path: Path) -> Ports:
    graph_def = graph_pb2.GraphDef.FromString(path.read_bytes())
    inputs, outputs = _inputs_and_outputs(graph_def, dataflow(graph_def))
    types = {n.name: n.attr["T"].type for n in graph_def.node if "T" in n.attr}
    return inputs, [replace(t, dtype=_dtype(types.get(t.node, 0))) for t in outputs.values()]


def _inputs_and_outputs(graph_def: Any, graph: Graph) -> tuple[list[Tensor], dict[str, Tensor]]:
    inputs = [
        describe(f"{n.name}:0", n.name, n.attr["dtype"].type, n.attr["shape"].shape, n.name)
        for n in graph_def.node
        if n.op == "Placeholder"
    ]
    outputs = {
        name: Tensor(node.ref, name, name)
        for name, node in graph.nodes.items()
        if node.ref
        and node.inputs
        and not is_inner(node.ref)
        and (name in API_OUTPUTS or not graph.consumers[name])
    }
    return inputs, outputs


def _dtype(code: int) -> str:
    name = types_pb2.DataType.Name(code)
    return _DTYPES.get(name, name[3:].lower())


def describe(ref: str, label: str, dtype: int, shape: Any, node: str) -> Tensor:
    sizes = tuple(dim.size if dim.size > 0 else None for dim in shape.dim)
    known = sizes or (None if shape.unknown_rank or dtype != types_pb2.DT_STRING else ())
    return Tensor(ref, label, node, known, _dtype(dtype))


def detector(
    graph_def: Any,
    graph: Graph,
    inputs: Sequence[Tensor],
    outputs: Mapping[str, Tensor],
    files: Files,
    tags: tuple[str, ...] = (),
) -> Detector:
    image = find_image_input(graph, inputs)
    head = recognise_head(Network(graph, image, outputs, pytorch.is_from_pytorch(graph, outputs)))
    return Detector(
        files=files,
        tags=tags,
        precision=_precision(graph_def),
        convs=cache(lambda: read_conv_weights(graph, head.last_nodes, _kernel_layout)),
        needs=_needs(graph_def),
        spec=head.conventions(IOSpec(input=image)),
        head=head,
        flaw=head.flaw,
    )


def _needs(graph_def: Any) -> dict[str, bool]:
    """Return the features used. An attribute is optional if it always has its default value."""
    defaults, needs = table_of("tensorflow").defaults, {}
    functions = {function.signature.name for function in graph_def.library.function}
    for node in (node for node in all_nodes(graph_def) if node.op not in functions):
        needs[node.op] = False
        for name in (name for name in node.attr if not name.startswith("_")):
            feature = f"{node.op}.{name}"
            optional = feature in defaults and (
                node.attr[name].SerializeToString().hex() == defaults[feature]
            )
            needs[feature] = optional and needs.get(feature, True)
    return needs


def _kernel_layout(stored: Array, conv: Node) -> Array:
    height, width = stored.shape[:2]
    filters = stored.reshape(height, width, 1, -1) if conv.depthwise else stored
    return filters.transpose(3, 0, 1, 2)


def _precision(graph_def: Any) -> Precision:
    nodes = [*all_nodes(graph_def)]
    if any(node.op.startswith(("FakeQuant", "Quantize")) for node in nodes):
        return Precision.INT8
    if any(node.op == "Dequantize" for node in nodes):
        return Precision.DYNAMIC
    halves = (n.op == "Const" and n.attr["dtype"].type == types_pb2.DT_HALF for n in nodes)
    return Precision.FLOAT16 if any(halves) else Precision.FLOAT32
