"""Freezes a graph that passed the safety check into one flat GraphDef with constant weights."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import tensorflow as tf

from ssdgate.formats.identify import sha256_of
from ssdgate.formats.tensorflow import private, savedmodel

v1 = tf.compat.v1


def frozen(path: Path) -> Any:
    """Return the frozen graph. A SavedModel's signature keys become the names of nodes."""
    return v1.GraphDef.FromString(frozen_bytes(path))


def frozen_bytes(path: Path) -> bytes:
    """Return what `frozen` returns, as the content of a file."""
    content = path.read_bytes()
    if not savedmodel.is_saved_model(content[:16], path):
        return content
    return _frozen_saved_model(path, content, tuple(map(sha256_of, savedmodel.companions(path))))


@lru_cache(1)  # every kind of one export starts from the same graph
def _frozen_saved_model(path: Path, content: bytes, companion_digests: tuple[str, ...]) -> bytes:
    """Freeze a SavedModel. The digests keep the cache from answering for other variables."""
    meta = savedmodel.served(savedmodel.meta_graphs(content))
    signature = savedmodel.signature_of(meta)
    outputs = {key: info.name for key, info in signature.outputs.items()}
    graph = frozen_from(path, meta, outputs, {i.name: key for key, i in signature.inputs.items()})
    return bytes(graph.SerializeToString())


def frozen_from(
    path: Path, meta: Any, outputs: Mapping[str, str], inputs: Mapping[str, str]
) -> Any:
    """Freeze `meta`, which may have been edited, with the variables of the model at `path`."""
    changed = v1.MetaGraphDef()
    changed.graph_def.ParseFromString(meta.graph_def.SerializeToString())
    ends = {f"ssdgate_output/{key}": tensor for key, tensor in outputs.items()}
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(changed.graph_def, name="")
        for name, tensor in ends.items():
            tf.identity(graph.get_tensor_by_name(tensor), name=name)
    changed.graph_def.CopyFrom(graph.as_graph_def())
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(allow_soft_placement=True)) as session:
        v1.saved_model.loader.load(session, [*meta.meta_info_def.tags], str(path.parent))
        inlined = private.inlined(changed, [*ends])
        flat = v1.graph_util.convert_variables_to_constants(session, inlined, [*ends])
    names = {name: name.partition("/")[2] for name in ends}
    return _renamed(flat, names | {name.partition(":")[0]: key for name, key in inputs.items()})


def _renamed(graph: Any, names: Mapping[str, str]) -> Any:
    """Rename nodes. One that already has a new name gets the suffix `/inner`."""
    names = {new: f"{new}/inner" for new in names.values()} | dict(names)

    def follow(tensor: str) -> str:
        name, colon, port = tensor.lstrip("^").partition(":")
        return "^" * tensor.startswith("^") + names.get(name, name) + colon + port

    for node in graph.node:
        node.name, node.input[:], node.device = follow(node.name), [*map(follow, node.input)], ""
        if "_class" in node.attr:  # which ties it to another node by name
            del node.attr["_class"]
    return graph
