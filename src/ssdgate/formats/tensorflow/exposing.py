"""Makes tensors inside functions fetchable, where TF2 puts the whole model."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorboard.compat.proto import types_pb2

_INNER = "ssdgate_inner/"
_CALLS = ".calls/"
# The name of an operator's first output, by which a function refers to it.
_FIRST_OUTPUT = {
    name: output
    for output, names in {
        "output": "Identity ConcatV2 Pack Reshape Squeeze ExpandDims BiasAdd Conv2D Pad PadV2 "
        "DepthwiseConv2dNative MaxPool AvgPool",
        "y": "Sigmoid Transpose Cast FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
        "z": "Add AddV2 Sub Mul RealDiv",
        "activations": "Relu Relu6",
        "softmax": "Softmax",
        "sum": "AddN",
        "tensor": "TensorListStack",
        "resized_images": "ResizeBilinear ResizeNearestNeighbor",
    }.items()
    for name in names.split()
}


def inner_ref(calls: Sequence[str], node: Any) -> str | None:
    """Return the name under which `expose` makes a node inside these calls fetchable."""
    kinds = (node.attr[key].type for key in ("DstT", "T", "element_dtype") if key in node.attr)
    if node.op not in _FIRST_OUTPUT or next(kinds, None) != types_pb2.DT_FLOAT:
        return None
    return f"{_INNER}{_CALLS.join([*calls, node.name])}:0"


def is_inner(ref: str) -> bool:
    return ref.startswith(_INNER)


def expose(graph_def: Any, refs: Iterable[str]) -> None:
    """Change the graph so that these tensors inside functions can be fetched."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    copies: set[str] = set()

    def returned_by(nodes: Any, path: Sequence[str]) -> int:
        """Make the first call in `path` also return the last node in it. Return the new port."""
        call = next(node for node in nodes if node.name == path[0])
        function = functions[call.attr["f"].func.name]
        if function.signature.name not in copies:  # others may call the original
            (copy := graph_def.library.function.add()).CopyFrom(function)
            copy.signature.name = call.attr["f"].func.name = f"ssdgate_{len(copies)}"
            functions[copy.signature.name] = function = copy
            copies.add(copy.signature.name)
        if len(path) > 2:
            source = f"{path[1]}:output:{returned_by(function.node_def, path[1:])}"
        else:
            op = next(node.op for node in function.node_def if node.name == path[1])
            source = f"{path[1]}:{_FIRST_OUTPUT[op]}:0"
        port = len(function.signature.output_arg)
        function.signature.output_arg.add(name=f"ssdgate_{port}", type=types_pb2.DT_FLOAT)
        function.ret[f"ssdgate_{port}"] = source
        call.attr["Tout"].list.type.append(types_pb2.DT_FLOAT)
        if "_output_shapes" in call.attr:
            call.attr["_output_shapes"].list.shape.add(unknown_rank=True)
        return port

    for name in dict.fromkeys(ref.removesuffix(":0") for ref in refs if is_inner(ref)):
        path = name.removeprefix(_INNER).split(_CALLS)
        source = f"{path[0]}:{returned_by(graph_def.node, path)}"
        output = graph_def.node.add(name=name, op="Identity", input=[source])
        output.attr["T"].type = types_pb2.DT_FLOAT
