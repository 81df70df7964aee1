"""Finds a model's image input, and the preprocessing before its first convolution."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from ssdgate.base import limits
from ssdgate.base.findings import cannot_run, not_a_detector
from ssdgate.base.scaling import PIXELS, UNIT, Scaling, Triple
from ssdgate.detection.types import Array
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.io_spec import ImageInput
from ssdgate.graph.nms_inputs import find_nms_inputs

_IMAGE_DTYPES = ("uint8", "int8", "float16", "float32", "float64", "int32")


def find_image_input(graph: Graph, inputs: Sequence[Tensor]) -> ImageInput:
    images = sorted(
        filter(_takes_images, inputs),
        key=lambda t: (
            t.shape is None,
            not graph.path(t.node, Op.CONV, downstream=True),
            -len(t.shape or ()),
        ),
    )
    encoded = (
        t for t in inputs if t.dtype == "string" and graph.path(t.node, Op.DECODE, downstream=True)
    )
    tensor = next(chain(images, encoded), None)
    if tensor is None:
        listed = ", ".join(f"{t.label} ({t.dtype}, shape {t.shape})" for t in inputs) or "none"
        if not graph.find(Op.CONV):
            raise not_a_detector(f"it has no convolution, and its inputs are {listed}")
        raise cannot_run(f"It was not checked: no input takes one colour image. Inputs: {listed}.")
    takes_string = tensor.dtype == "string"
    shape = (None if takes_string else tensor.shape) or (1, None, None, 3)
    has_batch_axis = len(shape) == 4  # torchvision takes a list of images
    shape = shape if has_batch_axis else (1, *shape)
    limits.require_within(limits.BATCH, shape[0] or 1, "its batch size")
    planar = shape[3] != 3
    height, width = shape[2:] if planar else shape[1:3]
    prefix = graph.path(tensor.node, Op.CONV, downstream=True)
    fixed, inner = (height, width) if height and width else None, _resized_to(graph, prefix)
    size = fixed or inner
    limits.require_within(limits.INPUT_SIDE, max(size or [0]), "a side of its input")
    pads = any(node.op is Op.RESIZE for node in prefix) and _pads(graph, prefix)
    own_scaling, scales_from = _own_scaling(graph, prefix)
    parses = any(node.op is Op.PARSE for node in prefix)
    return ImageInput(
        tensor=tensor,
        layout="NCHW" if planar else "NHWC",
        size=size,
        batch=shape[0],
        encoding=("example" if parses else "file") if takes_string else None,
        own_resize=None if fixed else "stretch" if inner else "pad" if pads else None,
        resized_to=inner,
        own_scaling=own_scaling,
        scales_from=scales_from,
        has_batch_axis=has_batch_axis,
        nms_inputs=find_nms_inputs(graph, [other for other in inputs if other != tensor]),
    )


def _takes_images(tensor: Tensor) -> bool:
    shape = tensor.shape
    return tensor.dtype in _IMAGE_DTYPES and (
        shape is None or (len(shape) in (3, 4) and 3 in (shape[-3], shape[-1]))
    )


def _resized_to(graph: Graph, prefix: list[Node]) -> tuple[int, int] | None:
    """Return the size that the graph's last resize produces, if it is constant.

    ONNX gives all four dimensions, and may concatenate the input's first two with constants.
    """
    for node in (node for node in reversed(prefix) if node.op is Op.RESIZE and node.inputs[1:]):
        source = graph.nodes.get((graph.copied_from(node.inputs[1]) or [""])[-1])
        joined = source.inputs[-1] if source and source.op is Op.CONCAT else node.inputs[1]
        size = graph.constant(joined)
        if size is not None and size.size in (2, 4) and size.dtype.kind in "iu" and size.min() >= 1:
            sides = size.ravel().tolist()
            height, width = sides[1:3] if len(sides) == 4 and sides[3] == 3 else sides[-2:]
            return height, width
    return None


def _pads(graph: Graph, prefix: list[Node]) -> bool:
    """Return whether the graph pads by a variable amount. A convolution's padding is constant."""
    return any(node.op is Op.PAD and graph.constant(node.inputs[1]) is None for node in prefix)


def _own_scaling(graph: Graph, prefix: list[Node]) -> tuple[Scaling | None, Scaling]:
    """Return the normalization that is built into the graph, and the input range it assumes."""
    gain, offset = np.ones(3), np.zeros(3)
    for previous, node in pairwise(prefix):
        if node.op not in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE):
            continue
        operand = graph.operand(node)
        reversed_ = node.op in (Op.SUBTRACT, Op.DIVIDE) and node.inputs[0] != previous.name
        if operand is None or operand.size not in (1, 3) or reversed_:
            return None, PIXELS
        value = operand.astype(float).ravel()
        if node.op in (Op.ADD, Op.SUBTRACT):
            offset = offset + (value if node.op is Op.ADD else -value)
        elif value.all():
            factor = value if node.op is Op.MULTIPLY else 1 / value
            gain, offset = gain * factor, offset * factor
    mean, std = -offset / gain, 1 / gain
    # Smaller factors and offsets are part of the network, such as a batch norm on its input.
    if np.abs(std).min() > 10 or mean.min() > 50:
        return Scaling(_rounded(mean), _rounded(std)), PIXELS
    if ((mean > 0.2) & (mean < 0.8) & (std > 0) & (std <= 1)).all():  # as torchvision does
        return Scaling(_rounded(255 * mean), _rounded(255 * std)), UNIT
    return None, PIXELS


def _rounded(values: Array) -> Triple:
    """Round to six digits, because 2 / 255 in float32 reads back as a std of 127.49999."""
    red, green, blue = (float(f"{value:.6g}") for value in values)
    return red, green, blue
