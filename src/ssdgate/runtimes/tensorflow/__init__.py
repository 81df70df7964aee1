"""Describes TensorFlow as a runtime."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath

from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.op_table import table_of
from ssdgate.runtimes.runtime import Program, Runtime, adapter_beside, feed


def _smallest_graph(refs: Sequence[str]) -> dict[str, bytes]:
    graph = graph_pb2.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    graph.node.add(name="y", op="Relu", input=["x"]).attr["T"].type = types_pb2.DT_FLOAT
    return {"graph": graph.SerializeToString()}


def _snippet(path: str, model: ModelFile) -> Iterator[str]:
    detector, returned = model.readable, model.readable.head.returned
    yield "session = tf.Session(graph=tf.Graph())"
    yield "with session.graph.as_default():"
    if model.format == "saved_model":
        arguments = f"{list(detector.tags)!a}, {str(PurePosixPath(path).parent)!a}"
        yield f"    tf.saved_model.loader.load(session, {arguments})"
    else:
        yield f'    graph = tf.GraphDef.FromString(open({path!a}, "rb").read())'
        yield '    tf.import_graph_def(graph, name="")'
    yield f"names = {[tensor.ref for tensor in returned.values()]!a}"
    yield f"[{', '.join(returned)}] = session.run(names, {feed(model, lambda tensor: tensor.ref)})"


TENSORFLOW_RUNTIME = Runtime(
    name="tensorflow",
    formats=("saved_model", "frozen_graph"),
    extra="tensorflow",
    adapter=adapter_beside(__file__),
    probe=Program(files=_smallest_graph, input="x:0", outputs=("y:0",)),
    imports="import tensorflow.compat.v1 as tf",
    snippet=_snippet,
    damage_errors="DecodeError|DataLoss|Dimensions must be equal|Unknown input node",
    version_errors="Op type not registered|No op named|NodeDef mentions attr",
    op_table=partial(table_of, "tensorflow"),
    converting_for="Export the checkpoint with the TensorFlow that is to load it.",
)
