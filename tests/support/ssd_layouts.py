"""One small SSD with landmarks, in each layout of outputs that published models use."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from support.small_onnx import build, node

# For each feature map: its stride, its cells along one side, and its anchors in each cell.
MAPS = ((4, 7, 3), (8, 4, 6))
WIDTHS = {"box": 4, "class": 2, "landmark": 10}
ANCHORS = sum(side * side * count for _, side, count in MAPS)


def anchors():
    """Return each anchor's centre and size, y first."""
    return np.array(
        [
            [(y + 0.5) / side, (x + 0.5) / side, size, size]
            for _, side, count in MAPS
            for y in range(side)
            for x in range(side)
            for size in np.linspace(0.15, 0.4, count)
        ],
        np.float32,
    )


def save(target, layout, *, landmarks=True, named=True, padded=None):
    """Write the model. `padded` names a head whose convolutions look two pixels to the side."""
    nodes, constants, outputs = [], {}, {}
    widths = {head: width for head, width in WIDTHS.items() if landmarks or head != "landmark"}
    name = {head: head if named else f"t{n}" for n, head in enumerate(widths)}
    for number, (head, width) in enumerate(widths.items()):
        for level, (stride, side, count) in enumerate(MAPS):
            own, random = f"{name[head]}{level}", np.random.RandomState(10 * number + level)
            shape = count * width, 3, 8, 8
            constants[f"{own}_w"] = random.normal(0, 0.1, shape).astype(np.float32)
            constants[f"{own}_shape"] = [1, -1, width]
            pads = [0, 2, 0, 0] if head == padded else [0] * 4
            conv = {"strides": [stride] * 2, "pads": pads, "name": f"{own}_conv"}
            nodes.append(node("Conv", ["x", f"{own}_w"], [f"{own}_map"], **conv))
            if layout == "grids":
                outputs[f"{own}_map"] = [1, count * width, side, side]
                continue
            nodes.append(node("Transpose", [f"{own}_map"], [f"{own}_t"], perm=[0, 2, 3, 1]))
            nodes.append(node("Reshape", [f"{own}_t", f"{own}_shape"], [own]))
            if layout == "rows by map":
                outputs[own] = [1, side * side * count, width]
        if layout not in ("grids", "rows by map"):
            nodes.append(node("Concat", [f"{name[head]}0", f"{name[head]}1"], [name[head]], axis=1))
            outputs[name[head]] = [1, ANCHORS, width]
    if layout == "one output":
        nodes.append(node("Concat", [*name.values()], ["output"], axis=-1))
        outputs = {"output": [1, ANCHORS, sum(widths.values())]}
    model = build(nodes, constants, outputs)
    model.producer_name = "pytorch"
    target.parent.mkdir(exist_ok=True)
    onnx.save(model, target)
    return target


def with_thresholds_as_inputs(source, target):
    """Replace the constant settings of each NMS with three inputs that all of them share."""
    model = onnx.load(source)
    kinds = {"most": TensorProto.INT64, "iou": TensorProto.FLOAT, "least": TensorProto.FLOAT}
    model.graph.input.extend(helper.make_tensor_value_info(*kind, [1]) for kind in kinds.items())
    for nms in (own for own in model.graph.node if own.op_type == "NonMaxSuppression"):
        nms.input[2:] = [*kinds]
    onnx.save(model, target)
    return target
