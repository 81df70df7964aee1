"""The records of TensorFlow's formats."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.base import remedies as r
from ssdgate.base.remedies import Remedy, SetNms
from ssdgate.base.wording import worded
from ssdgate.formats.detector import Detector, Program
from ssdgate.formats.export_job import Form, Tools
from ssdgate.formats.model_file import FileFormat, Runtime
from ssdgate.formats.op_table import table_of
from ssdgate.formats.tensorflow import files, graphdef, opencv, savedmodel
from ssdgate.formats.tensorflow.bundle import data_files
from ssdgate.formats.tensorflow.checkpoint import read_checkpoint


def _smallest_graph(taps: Sequence[str]) -> dict[str, bytes]:
    graph = graph_pb2.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    graph.node.add(name="y", op="Relu", input=["x"]).attr["T"].type = types_pb2.DT_FLOAT
    return {"graph": graph.SerializeToString()}


def _in_a_session(detector: Detector, *loading: str) -> Iterator[str]:
    yield "session = tf.Session(graph=tf.Graph())"
    yield "with session.graph.as_default():"
    yield from (f"    {line}" for line in loading)
    yield f"names = {[tensor.ref for tensor in detector.returned.values()]!a}"
    feed = f"{{{detector.input.tensor.ref!a}: x}}"
    yield f"{', '.join(detector.returned)} = session.run(names, {feed})"


def _graph_snippet(path: str, detector: Detector) -> Iterator[str]:
    prediction = f'graph = tf.GraphDef.FromString(open({path!a}, "rb").read())'
    return _in_a_session(detector, prediction, 'tf.import_graph_def(graph, name="")')


def _saved_model_snippet(path: str, detector: Detector) -> Iterator[str]:
    arguments = f"{list(detector.tags)!a}, {str(PurePosixPath(path).parent)!a}"
    return _in_a_session(detector, f"tf.saved_model.loader.load(session, {arguments})")


def _word(remedy: Remedy) -> str:
    if isinstance(remedy, SetNms) and remedy.option == "per_class":
        return "To keep them, export with use_class_agnostic_nms: false in pipeline.config."
    return worded(remedy)


def _named_like_a_graph(path: Path) -> bool:
    return path.suffix.lower() == ".pb" and path.name not in savedmodel.SIDECARS


_RUNTIME = Runtime(
    name="tensorflow",
    extra="tensorflow",
    adapter=Path(__file__).with_name("adapter.py").read_text("utf-8"),
    probe=Program(files=_smallest_graph, input="x:0", outputs=("y:0",)),
    imports="import tensorflow.compat.v1 as tf",
    table=partial(table_of, "tensorflow"),
    converting_for="Export the checkpoint with the TensorFlow that is to load it.",
)
_DOWNGRADES: frozenset[type] = frozenset({r.DropAttributes, r.UpgradeRuntime})
SAVED_MODEL = FileFormat(
    "saved_model",
    savedmodel.is_saved_model,
    savedmodel.read,
    companions=savedmodel.companions,
    suffix=".pb",
    named_like=_named_like_a_graph,
    runtime=_RUNTIME,
    word=_word,
    ports=savedmodel.ports,
    snippet=_saved_model_snippet,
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
    runtime=_RUNTIME,
    word=_word,
    ports=graphdef.ports,
    snippet=_graph_snippet,
    tools=Tools(
        package="tensorflow",
        patches=_DOWNGRADES,
        sources=("saved_model", "frozen_graph"),
        kinds={"frozen-graph": ("frozen_inference_graph.pb", Form())},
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
