"""Converts a quantized IR to float. Every layer keeps its name."""

from xml.etree.ElementTree import tostring

import numpy as np
from defusedxml.ElementTree import fromstring

from ssdgate.graph.folding import evaluate
from ssdgate.graph.graph import Graph, Node, Op


def quantizers(graph: Graph, image: str) -> list[Node]:
    """Return the nodes that only round and clip an activation.

    Those of weights are left out, since the runtime folds them.
    """
    computed = graph.downstream_of([image])
    nodes = (node for node in graph.find(Op.FAKE_QUANTIZE) if node.name in computed and node.ref)
    return [node for node in nodes if not _rescales(graph, node)]


def _rescales(graph: Graph, quantizer: Node) -> bool:
    """Return whether it maps one range to another, as at the integer ends of a TFLite model."""
    ends = [evaluate(graph, name) for name in quantizer.inputs[1:]]
    if len(known := [end for end in ends if end is not None]) != 4:
        return False
    low, high, new_low, new_high = known
    return not (np.allclose(low, new_low, 0.01, 1e-3) and np.allclose(high, new_high, 0.01, 1e-3))


def ranges_of(graph: Graph, image: str) -> dict[str, tuple[float, float]]:
    """Return the range of each quantizer's output, over all of its channels."""
    ranges = {}
    for node in (node for node in quantizers(graph, image) if len(node.inputs) == 5):
        low, high = (evaluate(graph, name) for name in node.inputs[3:])
        if low is not None and high is not None:
            ranges[node.name] = float(low.min()), float(high.max())
    return ranges


def float_xml(xml: bytes, graph: Graph, dropped: list[Node]) -> bytes | None:
    """Return the IR's XML without these quantizers, or None if there are none."""
    net, ids = fromstring(xml), {node.name for node in dropped}
    layers = [layer for layer in net.iterfind("layers/layer") if layer.attrib["id"] in ids]
    for layer in layers:
        half = layer.findall("output/port")[0].get("precision") == "FP16"
        kind, data = "Convert", {"destination_type": "f16" if half else "f32"}
        if high := _hidden_activation(graph, graph.nodes[layer.attrib["id"]]):
            is_relu6 = abs(high - 6) < 0.05
            kind, data = ("Clamp", {"min": "0", "max": "6"}) if is_relu6 else ("Relu", {})
        layer.attrib |= {"type": kind, "version": "opset1"}
        layer.find("data").attrib = data
        del layer.find("input")[1:]
    edges = net.find("edges")
    edges[:] = [e for e in edges if e.attrib["to-layer"] not in ids or e.attrib["to-port"] == "0"]
    return bytes(tostring(net)) if layers else None


def _hidden_activation(graph: Graph, quantizer: Node) -> float | None:
    """Return the top of the quantizer's range, if it starts at 0 and replaces a ReLU."""
    source = graph.nodes[graph.copied_from(quantizer.inputs[0])[-1]]
    low, high = (evaluate(graph, name) for name in quantizer.inputs[1:3])
    if low is None or high is None or low.any() or source.op not in (Op.CONV, Op.ADD, Op.MULTIPLY):
        return None
    return float(high.max()) if graph.path(source.name, Op.CONV) else None
