"""A TensorFlow GraphDef as a `Graph`, with its function calls inlined."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tensorboard.util.tensor_util import make_ndarray

from ssdgate.formats import limits
from ssdgate.formats.graph import Graph, Node, Op, op_table

_OPS = op_table(
    COPY="Identity PlaceholderWithDefault Cast Enter Reshape Squeeze ExpandDims StopGradient",
    SHAPE="Shape ShapeN Size Rank ZerosLike TensorArraySizeV3",
    CONV="Conv2D DepthwiseConv2dNative _FusedConv2D",
    ADD="Add AddV2 BiasAdd",
    SUBTRACT="Sub",
    MULTIPLY="Mul",
    DIVIDE="RealDiv Div",
    MINIMUM="Minimum",
    GREATER="Greater",
    EXP="Exp",
    SIGMOID="Sigmoid",
    SOFTMAX="Softmax",
    CONCAT="ConcatV2 Pack",
    TRANSPOSE="Transpose",
    RESIZE="ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea",
    PAD="Pad PadV2",
    POOL="Mean AvgPool MatMul",
    DECODE="DecodeImage DecodeJpeg DecodePng DecodeBmp DecodeGif",
    PARSE="ParseExample ParseExampleV2 ParseSingleExample",
    RESTORE="RestoreV2",
    NMS="NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
    "NonMaxSuppressionV5",
    COMBINED_NMS="CombinedNonMaxSuppression",
)
# The attribute that names the function. One pass through a loop's body shows its data flow.
_CALLS = {
    "PartitionedCall": "f",
    "StatefulPartitionedCall": "f",
    # One branch shows what the others do too: decode_image has one for each kind of file.
    "If": "then_branch",
    "StatelessIf": "then_branch",
    "While": "body",
    "StatelessWhile": "body",
}


def dataflow(graph_def: Any) -> Graph:
    functions = {function.signature.name: function for function in graph_def.library.function}
    return Graph(_nodes(graph_def.node, functions, "", _inside_loops(graph_def.node)))


def node_of(graph: Graph, tensor: str) -> str:
    """The node behind a tensor name such as `detection_boxes:0`."""
    return tensor if tensor in graph.nodes else tensor.partition(":")[0]


def _nodes(
    protos: Sequence[Any],
    functions: dict[str, Any],
    scope: str,
    unfetchable: set[str],
    returns: Sequence[str] = (),
    depth: int = 0,
) -> Iterator[Node]:
    limits.require_within(limits.NESTING, depth, "the nesting of its functions")
    callees = {
        proto.name: proto.attr[_CALLS[proto.op]].func.name
        for proto in protos
        if proto.op in _CALLS and proto.attr[_CALLS[proto.op]].func.name in functions
    }

    def resolve(tensor: str) -> str:
        name, *port = tensor.split(":")
        return f"{scope}{name}:{port[-1] if port else 0}" if name in callees else scope + name

    for proto in protos:
        inputs = tuple(resolve(name) for name in proto.input if not name.startswith("^"))
        if proto.name in callees:
            function, inner = functions[callees[proto.name]], f"{scope}{proto.name}/"
            passed = inputs[1:] if proto.op.endswith("If") else inputs
            for argument, source in zip(function.signature.input_arg, passed, strict=False):
                yield Node(inner + argument.name, Op.COPY, (source,))
            # Leaving the function out of its own scope ends any recursion.
            others = {name: f for name, f in functions.items() if f is not function}
            results = [function.ret[result.name] for result in function.signature.output_arg]
            yield Node(inner, Op.OTHER)  # so that calls of empty functions count towards the limit
            yield from _nodes(function.node_def, others, inner, set(), results, depth + 1)
            continue
        value = None
        if proto.op == "Const":
            # One stored number may fill a shape of any size.
            tensor = proto.attr["value"].tensor
            limits.require_tensor_within_limit(dim.size for dim in tensor.tensor_shape.dim)
            value = partial(make_ndarray, tensor)
        ref = None if scope or proto.name in unfetchable else f"{proto.name}:0"
        yield Node(
            scope + proto.name,
            _OPS.get(proto.op, Op.OTHER),
            inputs,
            value,
            ref,
            proto.name,
            proto.op.startswith("Depthwise"),
        )
    for port, tensor in enumerate(returns):
        yield Node(f"{scope[:-1]}:{port}", Op.COPY, (resolve(tensor),))


def _inside_loops(protos: Sequence[Any]) -> set[str]:
    """TF1 loops are flat: all from an Enter to an Exit is inside one, and cannot be fetched."""
    consumers: dict[str, list[Any]] = {}
    for proto in protos:
        for source in proto.input:
            consumers.setdefault(source.lstrip("^").partition(":")[0], []).append(proto)
    inside: set[str] = set()
    pending = [proto for proto in protos if proto.op == "Enter"]
    while pending:
        proto = pending.pop()
        if proto.op != "Exit" and proto.name not in inside:
            inside.add(proto.name)
            pending += consumers.get(proto.name, [])
    return inside
