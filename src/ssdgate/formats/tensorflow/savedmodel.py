"""SavedModels of TensorFlow 1 and 2."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import meta_graph_pb2, types_pb2

from ssdgate.base.findings import cannot_run, corrupt_file, parsing
from ssdgate.base.paths import files_under
from ssdgate.base.protobuf import raw_fields, with_tag
from ssdgate.detection.types import Array
from ssdgate.formats.detector import Detector
from ssdgate.formats.tensorflow import graphdef
from ssdgate.formats.tensorflow.bundle import Entry, float_entries
from ssdgate.formats.tensorflow.dataflow import dataflow, node_of
from ssdgate.formats.tensorflow.exposing import expose, is_inner
from ssdgate.formats.tensorflow.files import converter_input
from ssdgate.formats.tensorflow.safety import screen_saved_model
from ssdgate.graph.graph import Graph, Op, Ports, Tensor

SIDECARS = ("fingerprint.pb", "keras_metadata.pb")
_META_GRAPHS_FIELD = 2


def is_saved_model(head: bytes, path: Path) -> bool:
    # Schema version 1, then a MetaGraph that opens with its own first field.
    return re.match(rb"\x08\x01\x12[\x80-\xff]{1,4}[\x00-\x7f]\n", head) is not None


def companions(path: Path) -> list[Path]:
    folders = (path.parent / "variables", path.parent / "assets")
    found = [file for folder in folders if folder.is_dir() for file in files_under(folder)]
    found += [path.parent / name for name in SIDECARS]
    return [file for file in found if file.is_file()]


def meta_graphs(content: bytes) -> list[Any]:
    graphs = (data for number, data in raw_fields(content) if number == _META_GRAPHS_FIELD)
    return [*map(meta_graph_pb2.MetaGraphDef.FromString, graphs)]


def read(path: Path) -> Detector:
    with parsing():
        metas = meta_graphs(path.read_bytes())
        meta = served(metas)
    if any(map(is_postprocess_stub, meta.graph_def.library.function)):
        raise converter_input("In TensorFlow its post-processing returns zeros.")
    if (signature := signature_of(meta)) is None:
        raise cannot_run(
            "It was not checked: it has no signature, so its inputs and outputs are unknown.",
            fix="Save it again with tf.saved_model.save(..., signatures=...).",
        )
    graph = dataflow(meta.graph_def, exposing=True)
    screen_saved_model(meta, graph)

    def tensors(infos: Any) -> dict[str, Tensor]:
        return {
            key: graphdef.describe(i.name, key, i.dtype, i.tensor_shape, node_of(graph, i.name))
            for key, i in sorted(infos.items())
        }

    def files(intermediates: Sequence[str]) -> dict[str, bytes]:
        others = {f.relative_to(path.parent).as_posix(): f.read_bytes() for f in companions(path)}
        if any(map(is_inner, intermediates)):
            others["with_intermediates"] = _exposing(path.read_bytes(), intermediates)
        return {"saved_model.pb": path.read_bytes(), **others}

    inputs, outputs = list(tensors(signature.inputs).values()), tensors(signature.outputs)
    tags = tuple(meta.meta_info_def.tags)
    # TensorFlow loads the first graph with these tags, which must be the one that was screened.
    if sum({*other.meta_info_def.tags} == {*tags} for other in metas) > 1:
        raise corrupt_file(f"It has two graphs with the tags {tags}.")
    values = _restored(graph, float_entries(path.parent / "variables" / "variables.index"))
    graph = graph.upstream_of(tensor.node for tensor in outputs.values())
    for name in values.keys() & graph.nodes:
        graph.nodes[name] = replace(graph.nodes[name], value=values[name])
    return graphdef.detector(meta.graph_def, graph, inputs, outputs, files, tags)


def ports(path: Path) -> Ports:
    signature = signature_of(served(meta_graphs(path.read_bytes())))
    inputs, outputs = (
        [graphdef.describe(i.name, key, i.dtype, i.tensor_shape, "") for key, i in sorted(side)]
        for side in (signature.inputs.items(), signature.outputs.items())
    )
    return inputs, outputs


def served(metas: Sequence[Any]) -> Any:
    """Return the MetaGraph tagged `serve`, or else the first one."""
    return min(metas, key=lambda meta: list(meta.meta_info_def.tags) != ["serve"])


def signature_of(meta: Any) -> Any:
    names = sorted(name for name in meta.signature_def if not name.startswith("__"))
    return meta.signature_def[min(names, key=lambda n: _signature_rank(n, meta))] if names else None


def _restored(graph: Graph, entries: Mapping[str, Entry]) -> dict[str, Callable[[], Array]]:
    """Return a reader for each variable's value, found by following its restore operator."""
    keys = {node.name: graph.constant(node.inputs[1]) for node in graph.find(Op.RESTORE)}
    values: dict[str, Callable[[], Array]] = {}
    for assign in graph.find(Op.ASSIGN) if entries else ():
        variable, copies = map(graph.copied_from, assign.inputs[:2])
        source = (graph.nodes[copies[-1]].inputs or ("",))[0] if copies else assign.inputs[1]
        restore, _, port = source.rpartition(":")
        if variable and (names := keys.get(restore)) is not None:
            entry = entries.get(names[int(port)].decode())
            values |= {variable[-1]: entry.read} if entry else {}
    return values


def _exposing(content: bytes, intermediates: Sequence[str]) -> bytes:
    """Return a SavedModel with only the served graph, from which these tensors can be fetched."""
    meta = served(meta_graphs(content))
    expose(meta.graph_def, intermediates)
    return with_graphs([meta])


def with_graphs(metas: Sequence[Any]) -> bytes:
    fields = (with_tag(_META_GRAPHS_FIELD, meta.SerializeToString()) for meta in metas)
    return b"\x08\x01" + b"".join(fields)


def _signature_rank(name: str, meta: Any) -> tuple[bool, ...]:
    """Return a sort key that prefers box outputs, then the default name, then array inputs."""
    signature = meta.signature_def[name]
    returns_boxes = any("box" in key.lower() for key in signature.outputs)
    takes_array = any(info.dtype != types_pb2.DT_STRING for info in signature.inputs.values())
    return not returns_boxes, name != "serving_default", not takes_array


def is_postprocess_stub(function: Any) -> bool:
    return "_implements" in function.attr and (
        "TFLite_Detection_PostProcess" in str(function.attr["_implements"])
    )
