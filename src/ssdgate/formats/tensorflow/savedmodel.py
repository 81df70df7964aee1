"""SavedModels of TensorFlow 1 and 2."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorboard.compat.proto import meta_graph_pb2, types_pb2

from ssdgate.base.findings import cannot_run, corrupt_file, parsing
from ssdgate.base.paths import files_under
from ssdgate.formats.detector import Detector
from ssdgate.formats.graph import Tensor
from ssdgate.formats.tensorflow import graphdef
from ssdgate.formats.tensorflow.dataflow import dataflow, node_of
from ssdgate.formats.tensorflow.files import converter_input
from ssdgate.formats.tensorflow.safety import screen_saved_model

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
    # tensorboard has no class for the outer message, so take its fields as unknown ones.
    return [
        meta_graph_pb2.MetaGraphDef.FromString(field.data)
        for field in UnknownFieldSet(Empty.FromString(content))
        if field.field_number == _META_GRAPHS_FIELD
    ]


def read(path: Path) -> Detector:
    with parsing():
        metas = meta_graphs(path.read_bytes())
        meta = min(metas, key=lambda meta: list(meta.meta_info_def.tags) != ["serve"])
    if any(map(_is_postprocess_stub, meta.graph_def.library.function)):
        raise converter_input("In TensorFlow its post-processing returns zeros.")
    names = sorted(name for name in meta.signature_def if not name.startswith("__"))
    if not names:
        raise cannot_run(
            "It was not checked: it has no signature, so its inputs and outputs are unknown.",
            fix="Save it again with tf.saved_model.save(..., signatures=...).",
        )
    signature = meta.signature_def[min(names, key=lambda name: _unlikeliness(name, meta))]
    graph = dataflow(meta.graph_def)
    screen_saved_model(meta, graph)

    def tensors(infos: Any) -> dict[str, Tensor]:
        return {
            key: graphdef.describe(i.name, key, i.dtype, i.tensor_shape, node_of(graph, i.name))
            for key, i in sorted(infos.items())
        }

    def files(taps: Sequence[str]) -> dict[str, bytes]:
        others = {f.relative_to(path.parent).as_posix(): f.read_bytes() for f in companions(path)}
        return {"saved_model.pb": path.read_bytes(), **others}

    inputs, outputs = list(tensors(signature.inputs).values()), tensors(signature.outputs)
    tags = tuple(meta.meta_info_def.tags)
    # TensorFlow loads the first graph with these tags, which must be the one that was screened.
    if sum({*other.meta_info_def.tags} == {*tags} for other in metas) > 1:
        raise corrupt_file(f"It has two graphs with the tags {tags}.")
    graph = graph.upstream_of(tensor.node for tensor in outputs.values())
    return graphdef.detector(meta.graph_def, graph, inputs, outputs, files, tags)


def _unlikeliness(name: str, meta: Any) -> tuple[bool, ...]:
    """The signature that returns detections, from an array, under the usual name."""
    signature = meta.signature_def[name]
    returns_boxes = any("box" in key.lower() for key in signature.outputs)
    takes_array = any(info.dtype != types_pb2.DT_STRING for info in signature.inputs.values())
    return not returns_boxes, name != "serving_default", not takes_array


def _is_postprocess_stub(function: Any) -> bool:
    return "_implements" in function.attr and (
        "TFLite_Detection_PostProcess" in str(function.attr["_implements"])
    )
