"""Tells TensorFlow's files apart, and says why those that are not frozen graphs cannot be run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2, meta_graph_pb2

from ssdgate.base import limits
from ssdgate.base.findings import Cause, ModelError, Outcome, SupportingFileError
from ssdgate.base.remedies import Rename
from ssdgate.formats.detector import Detector
from ssdgate.formats.tensorflow.bundle import data_files

_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_EXPORT = (
    "Export the checkpoint with export_inference_graph.py (TF1) or exporter_main_v2.py (TF2), "
    "and check the result."
)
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
    """Return whether this is a checkpoint's index. A truncated one is known by its data files."""
    return (
        path.suffix == ".index"
        and path.stat().st_size <= limits.SIDE_FILE_BYTES
        and (path.read_bytes().endswith(_TABLE_MAGIC) or bool(data_files(path)))
    )


def checkpoint_files(meta: Path) -> list[Path]:
    index = meta.with_suffix(".index")
    return [index, *data_files(index)] if index != meta and index.is_file() else []


def read_checkpoint_index(path: Path) -> Detector:
    if not path.read_bytes().endswith(_TABLE_MAGIC):
        raise SupportingFileError(
            "It is a checkpoint's index that is cut short or damaged.",
            cause=Cause.CORRUPT_FILE,
            fix="Copy the checkpoint again, and compare the size of each file with the original's.",
        )
    raise _not_frozen("It is a checkpoint: the values of variables, with no graph to run.")


def read_text(path: Path) -> Detector:
    ops = re.findall(r'\bop:\s*"(\w+)"', path.read_text(errors="replace"))
    refuse_unless_frozen(set(ops))
    raise SupportingFileError(
        "It is a graph in text form, which ssdgate does not run.",
        cause=Cause.CANNOT_RUN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Check the binary .pb.",
    )


def read_checkpoint(path: Path) -> Detector:
    graph_def = meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes()).graph_def
    refuse_unless_frozen({node.op for node in graph_def.node})
    raise _not_frozen()


def binary_named_as_text(path: Path, frozen: Detector | None) -> ModelError | None:
    """Return an error for a binary graph named .pbtxt, which TensorFlow's tools fail to decode."""
    if path.suffix.lower() != ".pbtxt":
        return None
    return ModelError(
        "It is a binary graph under a text name.",
        cause=Cause.TEXT_BINARY_MISMATCH,
        fix=Rename(".pb"),
        also="It is frozen already, so skip freeze_graph."
        if frozen
        else "Give freeze_graph --input_binary.",
    )


def text_named_as_binary(path: Path, _: Detector | None) -> ModelError | None:
    if path.suffix.lower() != ".pb":
        return None
    return ModelError(
        "It is a text graph under a binary name.",
        cause=Cause.TEXT_BINARY_MISMATCH,
        fix=Rename(".pbtxt"),
        also="Or write it again with as_text=False.",
    )


def refuse_unless_frozen(ops: set[str]) -> None:
    if "TFLite_Detection_PostProcess" in ops:
        raise converter_input("It holds TFLite_Detection_PostProcess, which TensorFlow cannot run.")
    if any(re.match("(Resource)?Apply|Conv2DBackpropFilter", op) for op in ops):
        raise SupportingFileError(
            "It is a training graph, with gradients and an optimizer.",
            cause=Cause.TRAINING_GRAPH,
            fix=_EXPORT,
        )
    if ops & _VARIABLES:
        raise _not_frozen()


def converter_input(evidence: str) -> SupportingFileError:
    return SupportingFileError(
        f"It is input for the TFLite converter, not a model. {evidence}",
        cause=Cause.CONVERTER_INPUT,
        fix="Convert it with tf.lite.TFLiteConverter, and check the .tflite file.",
    )


def _not_frozen(
    message: str = "It is a graph whose variables have their values in a checkpoint.",
) -> SupportingFileError:
    return SupportingFileError(message, cause=Cause.NOT_FROZEN, fix=_EXPORT)


def _parse(message: Any, path: Path, graph_of: Callable[[Any], Any]) -> Any:
    if path.stat().st_size > limits.MODEL_BYTES:
        return None
    try:
        graph = graph_of(message.FromString(path.read_bytes()))
    except DecodeError:
        return None
    return graph if graph.node and all(node.name and node.op for node in graph.node) else None
