"""Real model files with one thing changed."""

import contextlib

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from tensorboard.compat.proto import graph_pb2, types_pb2
from tensorboard.util.tensor_util import make_tensor_proto


class Flatbuffer:
    def __init__(self, content):
        self.model = schema.ModelT.InitFromPackedBuf(bytearray(content), 0)
        self.main = self.model.subgraphs[0]
        self.first_conv, self.postprocess = self.main.operators[0], self.main.operators[-1]

    def floats(self, tensor):
        """A constant's values, to be changed in place."""
        buffer = self.model.buffers[self.main.tensors[tensor].buffer]
        buffer.data = np.array(buffer.data)
        return buffer.data.view(np.float32).reshape(self.main.tensors[tensor].shape)

    def set_options(self, **changes):
        options = flexbuffers.Loads(bytes(self.postprocess.customOptions))
        self.postprocess.customOptions = np.array(flexbuffers.Dumps(options | changes))

    def producer(self, tensor):
        return next(op for op in self.main.operators if tensor in op.outputs)


@contextlib.contextmanager
def edited_tflite(source, target):
    file = Flatbuffer(source.read_bytes())
    yield file
    builder = flatbuffers.Builder()
    builder.Finish(file.model.Pack(builder), b"TFL3")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(builder.Output())


def write_crashing_tflite(source, target):
    """The kernel multiplies these into an output size of zero, and then writes to it."""
    with edited_tflite(source, target) as file:
        file.set_options(max_detections=2**29, max_classes_per_detection=8)


class GraphDef:
    def __init__(self, content):
        self.proto = graph_pb2.GraphDef.FromString(content)

    def node(self, name):
        return next(node for node in self.proto.node if node.name == name)

    def apply(self, name, op, operand):
        """Make the node `name` give op(what it gave, operand)."""
        self.node(name).name = f"{name}_before"
        constant = self.proto.node.add(name=f"{name}_operand", op="Const")
        constant.attr["dtype"].type = types_pb2.DT_FLOAT
        constant.attr["value"].tensor.CopyFrom(make_tensor_proto(np.float32(operand)))
        node = self.proto.node.add(name=name, op=op, input=[f"{name}_before", constant.name])
        node.attr["T"].type = types_pb2.DT_FLOAT

    def rename(self, old, new):
        self.node(old).name = new


@contextlib.contextmanager
def edited_graph(source, target):
    graph = GraphDef(source.read_bytes())
    yield graph
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(graph.proto.SerializeToString())
