"""Describes TensorFlow's formats."""

from pathlib import Path

from ssdgate.base import remedies as r
from ssdgate.base.remedies import Remedy, SetNms
from ssdgate.base.wording import worded
from ssdgate.formats.export_job import Kind, Tools
from ssdgate.formats.model_file import FileFormat
from ssdgate.formats.tensorflow import files, graphdef, opencv, savedmodel
from ssdgate.formats.tensorflow.bundle import data_files
from ssdgate.formats.tensorflow.checkpoint import read_checkpoint


def _word(remedy: Remedy) -> str:
    if isinstance(remedy, SetNms) and remedy.option == "per_class":
        return "To keep them, export with use_class_agnostic_nms: false in pipeline.config."
    return worded(remedy)


def _named_like_a_graph(path: Path) -> bool:
    return path.suffix.lower() == ".pb" and path.name not in savedmodel.SIDECARS


_DOWNGRADES: frozenset[type] = frozenset({r.DropAttributes, r.UpgradeRuntime})
SAVED_MODEL = FileFormat(
    "saved_model",
    savedmodel.is_saved_model,
    savedmodel.read,
    companions=savedmodel.companions,
    suffix=".pb",
    named_like=_named_like_a_graph,
    word=_word,
    ports=savedmodel.ports,
    tools=Tools(package="tensorflow", patches=_DOWNGRADES),
    source_rank=0,
)
FROZEN_GRAPH = FileFormat(
    "frozen_graph",
    files.is_binary,
    graphdef.read,
    companions=opencv.text_graphs_of,
    suffix=".pb",
    named_like=_named_like_a_graph,
    misnamed=files.binary_named_as_text,
    word=_word,
    ports=graphdef.ports,
    tools=Tools(
        package="tensorflow",
        patches=_DOWNGRADES,
        sources=("saved_model", "frozen_graph"),
        kinds={"frozen-graph": Kind("frozen_inference_graph.pb")},
    ),
    source_rank=1,
)
SUPPORTING = (
    FileFormat("text_graph", files.is_text, files.read_text, misnamed=files.text_named_as_binary),
    FileFormat(
        "checkpoint",
        files.is_checkpoint,
        files.read_checkpoint,
        files.checkpoint_files,
        checkpoint=read_checkpoint,
    ),
    FileFormat(
        "checkpoint",
        files.is_checkpoint_index,
        files.read_checkpoint_index,
        data_files,
        checkpoint=read_checkpoint,
    ),
)
