"""Rewrites a graph for an older TensorFlow, without changing its outputs."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from packaging.version import Version
from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.base.errors import CannotError
from ssdgate.formats import edits
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tensorflow import savedmodel
from ssdgate.formats.tensorflow.dataflow import dataflow
from ssdgate.formats.tensorflow.safety import all_nodes

# In float32 these compute the same. The older one lacks the attribute U.
_OLDER = {
    "AddV2": "Add",
    "FusedBatchNormV2": "FusedBatchNorm",
    "FusedBatchNormV3": "FusedBatchNorm",
}
_NEWER_NMS = ("NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5")


def patch(path: Path, edit: edits.Edit) -> None:
    if not isinstance(edit, edits.Downgrade):
        raise CannotError("That cannot be changed in a TensorFlow graph.")
    content = path.read_bytes()
    if savedmodel.is_saved_model(content[:16], path):
        for meta in (metas := savedmodel.meta_graphs(content)):
            _downgrade(meta.graph_def, edit.version)
            meta.meta_info_def.ClearField("stripped_op_list")
        path.write_bytes(savedmodel.with_graphs(metas))
    else:
        _downgrade(graph := graph_pb2.GraphDef.FromString(content), edit.version)
        path.write_bytes(graph.SerializeToString())


def _downgrade(graph: Any, version: str) -> None:
    table = table_of("tensorflow")
    supported = table.features_of(max(Version(version), Version(next(iter(table.added)))))
    for node in [node for node in graph.node if node.op not in supported]:
        if node.op in _OLDER:
            node.op = _OLDER[node.op]
            _drop(node, ("U", "_output_shapes"))
        elif node.op in _NEWER_NMS and _is_plain(graph, node):
            _as_version_2(graph, node)
    for node in all_nodes(graph):
        stored = {name: value.SerializeToString().hex() for name, value in node.attr.items()}
        lacking = (name for name in stored if f"{node.op}.{name}" not in supported)
        _drop(node, [n for n in lacking if table.defaults.get(f"{node.op}.{n}") == stored[n]])


def _drop(node: Any, attributes: Collection[str]) -> None:
    for name in {*attributes} & {*node.attr}:
        del node.attr[name]


def _is_plain(graph: Any, node: Any) -> bool:
    """Return whether an NMS node neither pads its output nor uses soft NMS."""
    padded = "pad_to_max_output_size" in node.attr and node.attr["pad_to_max_output_size"].b
    sigmas = [dataflow(graph).constant(name) for name in node.input[5:6] if name[0] != "^"]
    return not padded and all(sigma is not None and not sigma.any() for sigma in sigmas)


def _as_version_2(graph: Any, node: Any) -> None:
    """Replace an NMS node by NonMaxSuppressionV2, which has no threshold and one output.

    No constant is added, because inside a loop it would need an Enter node.
    """
    (boxes, scores, most, iou, threshold), name = node.input[:5], node.name
    float32, int32, int64 = types_pb2.DT_FLOAT, types_pb2.DT_INT32, types_pb2.DT_INT64

    def add(step: str, op: str, *inputs: str, **types: int) -> Any:
        added = graph.node.add(name=f"{name}/{step}", op=op, input=inputs)
        for attribute, dtype in types.items():
            added.attr[attribute].type = dtype
        return added

    def gather(step: str, values: str, places: str, dtype: int) -> str:
        return str(add(step, "Gather", values, places, Tparams=dtype, Tindices=int32).name)

    above = add("places", "Where", add("above", "Greater", scores, threshold, T=float32).name)
    (flat := add("flat", "Squeeze", above.name, T=int64)).attr["squeeze_dims"].list.i.append(1)
    places = add("candidates", "Cast", flat.name, SrcT=int64, DstT=int32).name
    candidates = gather("boxes", boxes, places, float32), gather("scores", scores, places, float32)
    kept = add("kept", "NonMaxSuppressionV2", *candidates, most, iou).name
    results = [gather("kept_scores", scores, name, float32)] * node.op.endswith("V5")
    results.append(add("count", "Size", name, T=int32).name)
    for reader in graph.node:
        for port, result in enumerate(results, 1):
            reader.input[:] = [result if n == f"{name}:{port}" else n for n in reader.input]
    node.op, node.input[:] = "Gather", [places, kept]
    node.ClearField("attr")
    node.attr["Tparams"].type = node.attr["Tindices"].type = int32
