"""Makes copies of a model that return intermediate tensors, and a minimal model."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import onnx
from onnx import helper


def with_outputs(model: Any, outputs: Sequence[str]) -> bytes:
    """Serialize the model with these extra outputs. Protobuf merges concatenated messages."""
    more, returned = onnx.ModelProto(), {port.name for port in model.graph.output}
    for name in dict.fromkeys(name for name in outputs if name not in returned):
        more.graph.output.add(name=name)
    return bytes(model.SerializeToString() + more.SerializeToString())


def cut_after(model: Any, outputs: Sequence[str]) -> bytes:
    """Serialize the model up to the last node that these outputs need."""
    cut = deepcopy(model)
    nodes = enumerate(cut.graph.node, 1)
    del cut.graph.node[max((n for n, node in nodes if {*node.output} & {*outputs}), default=0) :]
    del cut.graph.output[:]
    return with_outputs(cut, outputs)


def smallest_model(ir_version: int = 6, opset: int = 11) -> bytes:
    source, result = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1]) for n in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [source], [result])
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)
    return bytes(model.SerializeToString())
