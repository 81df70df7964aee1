"""Real model files with one thing changed."""

import contextlib
import copy
import shutil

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


def copy_twice(model, folder):
    """The model with its weights, and nothing else that lies beside it."""
    for copied in (folder / "a", folder / "b"):
        if (model.parent / "variables").is_dir():
            shutil.copytree(model.parent, copied)
            continue
        copied.mkdir(parents=True)
        for file in (
            model,
            *model.parent.glob(f"{model.stem}.bin"),
            *model.parent.glob(f"{model.stem}*.data"),
        ):
            shutil.copy(file, copied)
    return folder


def strip_postprocessing(source, target, *, input_name=None):
    with edited_tflite(source, target) as file:
        file.model.description = target.name  # so that two are no mere copies
        file.main.outputs = file.postprocess.inputs[:2]
        file.main.operators.pop()
        if input_name:
            file.main.tensors[file.main.inputs[0]].name = input_name


def write_doubled_tflite(source, target, *, times=2):
    """The same answers from `times` copies of the network, whose heads are joined by a maximum."""
    with edited_tflite(source, target) as file:
        main, code = file.main, schema.OperatorCodeT()
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.MAXIMUM
        file.model.operatorCodes.append(code)
        *network, postprocess = main.operators
        heads, operators = [*postprocess.inputs[:2]], [*network]

        def twin_of(tensor):
            main.tensors.append(copy.copy(main.tensors[tensor]))
            return len(main.tensors) - 1

        for _ in range(times - 1):
            twins = {tensor: twin_of(tensor) for op in network for tensor in op.outputs}
            for twin in map(copy.copy, network):
                twin.inputs, twin.outputs = (
                    [twins.get(t, t) for t in side] for side in (twin.inputs, twin.outputs)
                )
                operators.append(twin)
            for port, head in enumerate(heads):
                join = schema.OperatorT()
                join.opcodeIndex = len(file.model.operatorCodes) - 1
                join.inputs, join.outputs = [postprocess.inputs[port], twins[head]], [twin_of(head)]
                postprocess.inputs[port] = join.outputs[0]
                operators.append(join)
        main.operators = [*operators, postprocess]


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
        constant = self.constant(f"{name}_operand", np.float32(operand))
        self.add(name, op, f"{name}_before", constant, T="FLOAT")

    def add(self, name, op, *inputs, **types):
        node = self.proto.node.add(name=name, op=op, input=inputs)
        for attribute, dtype in types.items():
            node.attr[attribute].type = getattr(types_pb2, f"DT_{dtype}")
        return node

    def constant(self, name, value):
        tensor = make_tensor_proto(value)
        node = self.proto.node.add(name=name, op="Const")
        node.attr["dtype"].type = tensor.dtype
        node.attr["value"].tensor.CopyFrom(tensor)
        return name

    def rename(self, old, new):
        self.node(old).name = new


@contextlib.contextmanager
def edited_graph(source, target):
    graph = GraphDef(source.read_bytes())
    yield graph
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(graph.proto.SerializeToString())
