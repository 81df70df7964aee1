"""What keeps OpenCV from running an ONNX file rightly."""

import contextlib
from pathlib import Path
from typing import Any

import onnx
from packaging.version import Version

from ssdgate.formats.onnx.file import all_nodes, attributes, data_files, parse, ports
from ssdgate.formats.opencv import rules
from ssdgate.formats.opencv.rules import FIFTH, NEWEST, Problems, refused, unconfirmed

# By the first version that gave ONNX Runtime's results on a whole detector with each of them.
_OPERATORS = {
    "4.10": """Add BatchNormalization Clip Concat Constant Conv Div Exp Gather GlobalAveragePool
        HardSigmoid HardSwish Identity LeakyRelu MaxPool Mul Relu Reshape Resize Shape Sigmoid
        Slice Softmax Split Sub Transpose Unsqueeze""",
    "4.11": "Cast Expand Flatten GatherElements MatMul Mod ReduceMax TopK",
    "4.13": "Pad Pow",
    "5.1": """And ArgMax Ceil ConstantOfShape Equal GatherND Greater GreaterOrEqual If Less Loop
        Max Min NonMaxSuppression NonZero Not Range ReduceMin ReduceProd ReduceSum ScatterElements
        ScatterND Squeeze Tile Where""",
}
_INFERS_KERNELS = Version("4.13")


def problems(path: Path, version: Version) -> Problems:
    model = parse(path)
    nodes, (inputs, _) = [*all_nodes(model)], ports(model.graph)
    yield from rules.other_operators((node.op_type for node in nodes), _OPERATORS, version)
    if inputs[1:]:
        yield unconfirmed("more than one input")
    if version >= FIFTH:
        constants = {stored.name for stored in model.graph.initializer}
        constants |= {node.output[0] for node in nodes if node.op_type == "Constant"}
        resizes = (node.input for node in nodes if node.op_type == "Resize")
        if any(len(given) == 3 and given[2] not in constants for given in resizes):
            yield unconfirmed("a Resize whose scales come from another operator")
        return
    if any(node.op_type == "NonMaxSuppression" for node in nodes):
        yield refused(
            "It has no NonMaxSuppression operator.",
            f"Use OpenCV {NEWEST}, or export the model without NMS and decode its outputs with the "
            "code of `ssdgate kit`.",
        )
    if data_files(path):
        yield refused("It does not read weights from another file.", "Save it as one file.")
    convs = [node for node in nodes if node.op_type == "Conv"]
    if version < _INFERS_KERNELS and any("kernel_shape" not in attributes(c) for c in convs):
        yield refused("It needs a kernel_shape on every Conv.", f"Use OpenCV {_INFERS_KERNELS}.")
    if None in (inputs[0].shape or (None,)):
        yield unconfirmed("an input with no fixed shape")
    elif depthwise := [conv for conv in convs if _is_padded_depthwise(conv)]:
        sizes = _sizes(model)
        found = (sizes.get(conv.input[0], [None]) for conv in depthwise)
        yield from rules.thin_depthwise_layers(found)


def _is_padded_depthwise(conv: Any) -> bool:
    own = attributes(conv)
    is_padded = any(own.get("pads", ())) or own.get("auto_pad", b"").startswith(b"SAME")
    return bool(is_padded and own.get("group", 1) > 1 and own.get("kernel_shape", [3])[0] == 3)


def _sizes(model: Any) -> dict[str, list[int | None]]:
    """Return the height and width of each feature map, as far as they can be inferred."""
    with contextlib.suppress(onnx.shape_inference.InferenceError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return {
        value.name: [side.dim_value or None for side in value.type.tensor_type.shape.dim[2:]]
        or [None]
        for value in (*model.graph.input, *model.graph.value_info)
    }
