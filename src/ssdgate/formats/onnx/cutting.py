"""Cuts an ONNX model down to a network of fixed shapes, which a converter to TFLite can take."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ssdgate.base.errors import CannotError
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.export_job import Source
from ssdgate.formats.onnx import file
from ssdgate.formats.onnx.dataflow import dataflow
from ssdgate.formats.onnx.exporting import folded, unlist_weights
from ssdgate.formats.onnx.patching import constant
from ssdgate.graph.graph import Graph, Op
from ssdgate.images.picture import Size

_FLOAT = onnx.TensorProto.FLOAT


def ssd_network(source: Source) -> Any:
    """Return the part from the end of any preprocessing to the box offsets and the scores."""
    model, image = file.load(source.path)[0], source.spec.input
    assert source.heads
    start = image.tensor.ref
    if image.own_scaling:
        start = _end_of_preprocessing(dataflow(model.graph), start)
    return _cut(model, start, source.heads, source.size)


def whole_network(source: Source, *, normalize_boxes: bool) -> Any:
    """Return the whole model at the source's size, with its boxes normalized if asked."""
    model, image = file.load(source.path)[0], source.spec.input
    if dataflow(model.graph).find(Op.NMS):
        raise CannotError(
            "Its source ends in an NMS whose lists change in length, which TFLite cannot hold. "
            "Export the ONNX file without NMS."
        )
    ends = [tensor.ref for _, tensor in source.spec.outputs]
    model = _cut(model, image.tensor.ref, ends, source.spec.size.value)
    if normalize_boxes:
        _normalize_boxes(model, source.size)
    return onnx.shape_inference.infer_shapes(model)


def shape_of(port: Any) -> list[int]:
    return [side.dim_value for side in port.type.tensor_type.shape.dim]


def _end_of_preprocessing(graph: Graph, image: str) -> str:
    """Return the input of the first convolution, or of the constant padding that belongs to it."""
    *lead_in, _ = graph.path(image, Op.CONV, downstream=True)
    while lead_in[-1].op is Op.PAD and _pads_the_edges(graph, lead_in[-1].inputs[1]):
        lead_in.pop()
    return lead_in[-1].name


def _pads_the_edges(graph: Graph, pads: str) -> bool:
    values = graph.constant(pads)
    return values is not None and values.size == 8


def _cut(model: Any, start: str, ends: Sequence[str], size: Size) -> Any:
    """Keep the nodes between these tensors, and fold whatever follows from the input's shape."""
    unlist_weights(model)
    graph, needed, kept = model.graph, {*ends}, list[Any]()
    for port in (port for port in graph.input if port.name == start):
        sides = shape_of(port)
        if port.type.tensor_type.elem_type != _FLOAT or (sides and sides[-3] != 3):
            raise CannotError(
                "Its source does not take a float image with its channels first. Give the model "
                "that the ONNX file was made from."
            )
    for node in reversed(graph.node):
        if needed.intersection(node.output) - {start}:
            kept.insert(0, node)
            needed.update(node.input)
    if others := needed.intersection(port.name for port in graph.input) - {start}:
        raise CannotError(f"The network of its source also reads the input {min(others)}.")
    inputs = [helper.make_tensor_value_info(start, _FLOAT, [1, 3, *size])]
    outputs = [helper.make_tensor_value_info(name, _FLOAT, None) for name in ends]
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    graph.CopyFrom(helper.make_graph(kept, "network", inputs, outputs, weights))
    model = onnx.shape_inference.infer_shapes(folded(model), data_prop=True)
    for node in [node for node in model.graph.node if node.op_type == "TopK"]:
        # With NumPy 2.4, onnx2tf can read a computed count but not a constant one.
        count = helper.make_node("Identity", [node.input[1]], [f"{node.output[0]}_count"])
        node.input[1] = count.output[0]
        model.graph.node.insert([*model.graph.node].index(node), count)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"  # the converter needs distinct names
    return model


def _normalize_boxes(model: Any, size: Size) -> None:
    """Divide the boxes by the input's size, before they are joined with the scores."""
    graph, nodes = model.graph, model.graph.node
    shapes = {port.name: shape_of(port) for port in (*graph.value_info, *graph.output)}
    factors = 1 / np.tile(np.array(size[::-1], np.float32), 2)
    joins = [*_joins_of_boxes_and_scores(model, shapes)]
    if not joins:
        raise CannotError(
            "Ultralytics reads a TFLite file's boxes as normalized, and the place to normalize "
            "those of its source was not found. Export it with one output for boxes and scores."
        )
    for join, axis, stops in joins:
        for position, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
            boxes = join.input[position]
            along = [-1 if n == axis else 1 for n in range(len(shapes[boxes]))]
            factor = constant(model, factors[start:stop].reshape(along))
            name = join.input[position] = f"{boxes}_normalized"
            nodes.insert(
                [*nodes].index(join), helper.make_node("Mul", [boxes, factor], [name], name)
            )


def _joins_of_boxes_and_scores(
    model: Any, shapes: dict[str, list[int]]
) -> Iterator[tuple[Any, int, list[int]]]:
    """Yield each first Concat of decoded boxes and more, its axis, and where its box parts end."""
    graph, later = dataflow(model.graph), set[str]()
    decoding = decoding_nodes(graph)
    for node in (n for n in model.graph.node if n.op_type == "Concat" and n.output[0] in decoding):
        if node.output[0] in later or not all(shapes.get(name) for name in node.input):
            continue
        axis = file.attributes(node)["axis"] % len(shapes[node.input[0]])
        stops = [*accumulate(shapes[name][axis] for name in node.input[:-1])]
        if 4 in stops and graph.path(node.input[0], Op.MULTIPLY):
            later |= graph.downstream_of(node.output)
            yield node, axis, stops[: stops.index(4) + 1]
