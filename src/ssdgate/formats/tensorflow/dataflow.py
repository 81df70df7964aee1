"""A TensorFlow GraphDef as a `Graph`, with its function calls inlined."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from tensorboard.compat.tensorflow_stub.dtypes import as_dtype
from tensorboard.util.tensor_util import make_ndarray

from ssdgate.base import limits
from ssdgate.detection.types import Array
from ssdgate.formats.tensorflow.exposing import inner_ref
from ssdgate.graph.graph import Graph, Node, Op, ops_by_name

_OPS = ops_by_name(
    COPY="Identity PlaceholderWithDefault Cast Enter Reshape Squeeze ExpandDims StopGradient "
    "ReadVariableOp",
    SHAPE="Shape ShapeN Size Rank ZerosLike TensorArraySizeV3",
    CONV="Conv2D DepthwiseConv2dNative _FusedConv2D QuantizedConv2D",
    ADD="Add AddV2 BiasAdd",
    SUBTRACT="Sub",
    MULTIPLY="Mul",
    DIVIDE="RealDiv Div",
    MINIMUM="Minimum",
    MAXIMUM_OF="Max",
    RSQRT="Rsqrt",
    BATCH_NORM="FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    FAKE_QUANTIZE="FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel "
    "FakeQuantWithMinMaxArgs",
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
    ASSIGN="Assign AssignVariableOp",
    SELECT="ArgMax Where",
    TOP_K="TopKV2",
    GATHER="Gather GatherV2 GatherNd",
    NMS="NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
    "NonMaxSuppressionV5",
    COMBINED_NMS="CombinedNonMaxSuppression",
)
# For each calling operator: the attributes that name its functions, and the number of leading
# inputs that select a branch. A loop's body is inlined once, which shows its data flow.
_CALLS = {
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall"), (("f",), 0)),
    **dict.fromkeys(("While", "StatelessWhile"), (("body",), 0)),
    **dict.fromkeys(("If", "StatelessIf"), (("then_branch", "else_branch"), 1)),
    **dict.fromkeys(("Case", "StatelessCase"), (("branches",), 1)),
}
_USUAL_EPSILON = 1e-4


def dataflow(graph_def: Any, *, exposing: bool = False) -> Graph:
    """Build the `Graph`. With `exposing`, nodes in functions get the refs that `expose` needs."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    unfetchable, calls = _inside_loops(graph_def.node), () if exposing else None
    return Graph(_nodes(graph_def.node, functions, "", unfetchable, calls))


def node_of(graph: Graph, tensor: str) -> str:
    """Return the node that produces a tensor such as `detection_boxes:0`."""
    return tensor if tensor in graph.nodes else tensor.partition(":")[0]


def _nodes(
    protos: Sequence[Any],
    functions: dict[str, Any],
    scope: str,
    unfetchable: set[str],
    calls: tuple[str, ...] | None,  # the call stack; None inside a loop or a branch
    returns: Sequence[str] = (),
    depth: int = 0,
) -> Iterator[Node]:
    limits.require_within(limits.NESTING, depth, "the nesting of its functions")
    callees = {proto.name: called for proto in protos if (called := _called(proto, functions))}
    with_ports = {*callees, *(proto.name for proto in protos if proto.op == "RestoreV2")}

    def resolve(tensor: str) -> str:
        name, *port = tensor.split(":")
        return f"{scope}{name}:{port[-1] if port else 0}" if name in with_ports else scope + name

    for proto in protos:
        inputs = tuple(resolve(name) for name in proto.input if not name.startswith("^"))
        if proto.name in callees:
            scopes = [f"{scope}{proto.name}/{n}/" for n in range(len(callees[proto.name]))]
            plain = proto.op.endswith("Call") and proto.name not in unfetchable
            deeper = (*calls, proto.name) if plain and calls is not None else None
            for function, inner in zip(callees[proto.name], scopes, strict=True):
                passed = inputs[_CALLS[proto.op][1] :]
                for argument, source in zip(function.signature.input_arg, passed, strict=False):
                    yield Node(inner + argument.name, Op.COPY, (source,))
                yield Node(inner, Op.OTHER)  # so that empty functions count towards the limit
                # Leaving the function out of its own scope ends any recursion.
                others = {name: f for name, f in functions.items() if f is not function}
                results = [function.ret[result.name] for result in function.signature.output_arg]
                yield from _nodes(
                    function.node_def, others, inner, set(), deeper, results, depth + 1
                )
            for port in range(len(results)):
                branches = tuple(f"{inner[:-1]}:{port}" for inner in scopes)
                op = Op.OTHER if branches[1:] else Op.COPY
                yield Node(f"{scope}{proto.name}:{port}", op, branches)
            continue
        value = None
        if proto.op == "Const":
            # One stored number may fill a shape of any size.
            tensor = proto.attr["value"].tensor
            limits.require_tensor_within_limit(dim.size for dim in tensor.tensor_shape.dim)
            value = partial(_values, tensor)
        ref = None if scope or proto.name in unfetchable else f"{proto.name}:0"
        ref = inner_ref(calls, proto) if calls else ref
        yield Node(
            scope + proto.name,
            _OPS.get(proto.op, Op.OTHER),
            inputs,
            value,
            ref,
            proto.name,
            proto.op.startswith("Depthwise"),
            proto.attr["epsilon"].f if "epsilon" in proto.attr else _USUAL_EPSILON,
        )
    for port, tensor in enumerate(returns):
        yield Node(f"{scope[:-1]}:{port}", Op.COPY, (resolve(tensor),))


def _called(proto: Any, functions: dict[str, Any]) -> list[Any]:
    values = (proto.attr[key] for key in _CALLS.get(proto.op, ((), 0))[0] if key in proto.attr)
    named = (function.name for value in values for function in (value.func, *value.list.func))
    return [functions[name] for name in named if name in functions]


def _inside_loops(protos: Sequence[Any]) -> set[str]:
    """Return the nodes between an Enter and an Exit of a TF1 loop, which cannot be fetched."""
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


def _values(tensor: Any) -> Array:
    """Return a constant's values. Grappler stores no values for a tensor of zeros."""
    if all(field.name in ("dtype", "tensor_shape") for field, _ in tensor.ListFields()):
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        return np.zeros(shape, as_dtype(tensor.dtype).as_numpy_dtype)
    return np.asarray(make_ndarray(tensor))
