"""Tiny ONNX models with random weights, for tests of how files are read and rewritten."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def build(nodes, constants, outputs, *, opset=13, ir_version=8, weights_as_inputs=False):
    """Return a model that takes `x`, of shape [1, 3, 32, 32]."""
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 32, 32])]
    if weights_as_inputs:
        inputs += [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in stored]
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()]
    graph = helper.make_graph(nodes, "model", inputs, ports, stored)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)


def filters(count, seed):
    return np.random.RandomState(seed).normal(0, 0.1, (count, 3, 8, 8)).astype(np.float32)


def heads(*, channels_first=False, classes=3, **options):
    """Return raw heads with 625 anchors."""
    nodes, constants, outputs = [], {}, {}
    for seed, (name, width) in enumerate({"boxes": 4, "cls_logits": classes}.items()):
        order = [0, 1, 2] if channels_first else [0, 2, 1]
        nodes += [
            node("Conv", ["x", f"{name}_w"], [f"{name}_map"], name=f"{name}_conv"),
            node("Reshape", [f"{name}_map", f"{name}_shape"], [f"{name}_flat"]),
            node("Transpose", [f"{name}_flat"], [name], perm=order),
        ]
        constants |= {f"{name}_w": filters(width, seed), f"{name}_shape": [1, width, 625]}
        outputs[name] = [1, width, 625] if channels_first else [1, 625, width]
    return build(nodes, constants, outputs, **options)


def classifier(classes=10):
    nodes = [
        node("Conv", ["x", "w"], ["map"]),
        node("GlobalAveragePool", ["map"], ["pooled"]),
        node("Flatten", ["pooled"], ["logits"]),
    ]
    return build(nodes, {"w": filters(classes, 0)}, {"logits": [1, classes]})
