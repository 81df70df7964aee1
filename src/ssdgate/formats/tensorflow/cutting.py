"""Converts a graph's network, from its first convolution to its heads, to a float TFLite model."""

import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import tensorflow as tf

from ssdgate.base.errors import CannotError
from ssdgate.formats.export_job import Source
from ssdgate.formats.tensorflow import graphdef
from ssdgate.formats.tensorflow.dataflow import dataflow
from ssdgate.formats.tensorflow.freezing import frozen_bytes
from ssdgate.graph.graph import Op

v1 = tf.compat.v1


def float_flatbuffer(source: Source) -> bytes:
    return _converted(frozen_bytes(source.path), source.size)


@lru_cache(1)  # every kind of one export starts from the same network
def _converted(content: bytes, size: tuple[int, int]) -> bytes:
    graph_def = v1.GraphDef.FromString(content)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "graph.pb")).write_bytes(content)
        detector = graphdef.read(file)
    heads = detector.head if "scores" in detector.head.tensors else None
    if not heads or "encodings" not in heads.tensors or heads.x_first:
        raise CannotError("The heads of its source were not found, so it cannot be cut there.")
    ends = [heads.tensors[role] for role in ("encodings", "scores")]
    start = _end_of_preprocessing(graph_def, detector.input.tensor.node)
    for node in graph_def.node:
        node.input[:] = [name for name in node.input if name[0] != "^" and node.name != start]
        if node.name == start:
            node.op = "Placeholder"
            node.ClearField("attr")
            node.attr["dtype"].type = tf.float32.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(tf.TensorShape([1, *size, 3]).as_proto())
        elif node.op.startswith("FakeQuant"):
            node.op, node.input[:] = "Identity", node.input[:1]  # it is calibrated again later
            node.ClearField("attr")
            node.attr["T"].type = tf.float32.as_datatype_enum
        node.device = ""
        for stale in {"_output_shapes", "_class"} & {*node.attr}:
            del node.attr[stale]
    network = v1.graph_util.extract_sub_graph(graph_def, [tensor.node for tensor in ends])
    network.ClearField("library")
    with v1.Session(graph=tf.Graph()) as session:
        wanted = [f"{start}:0", *(tensor.ref for tensor in ends)]
        image, offsets, scores = tf.import_graph_def(network, return_elements=wanted, name="")
        offsets = tf.reshape(offsets, [1, -1, 4])
        outputs = [offsets, tf.reshape(scores, [1, tf.shape(offsets)[1], -1])]
        return bytes(v1.lite.TFLiteConverter.from_session(session, [image], outputs).convert())


def _end_of_preprocessing(graph_def: Any, image: str) -> str:
    """Return the last preprocessing node. Constant padding belongs to the first convolution."""
    graph, kinds = dataflow(graph_def), {node.name: node.op for node in graph_def.node}
    *lead_in, _ = graph.path(image, Op.CONV, downstream=True)
    for node in reversed(lead_in):
        pads = node.op is Op.PAD and graph.constant(node.inputs[1]) is not None
        if not (pads or node.op is Op.FAKE_QUANTIZE or kinds.get(node.name) == "Identity"):
            return node.name
    return image
