"""A quantized IR as a float one, in which every layer keeps its name."""

from xml.etree.ElementTree import tostring

from defusedxml.ElementTree import fromstring

from ssdgate.formats.folding import evaluate
from ssdgate.formats.graph import Graph, Node, Op


def float_xml(xml: bytes, graph: Graph, inputs: list[str]) -> bytes | None:
    """Quantizers of weights stay, since the runtime folds them. None if it has no others."""
    net, computed = fromstring(xml), graph.downstream_of(inputs)
    quantizers = [
        layer
        for layer in net.iterfind("layers/layer[@type='FakeQuantize']")
        if layer.attrib["id"] in computed
    ]
    for layer in quantizers:
        half = layer.findall("output/port")[0].get("precision") == "FP16"
        kind, data = "Convert", {"destination_type": "f16" if half else "f32"}
        if high := _hidden_activation(graph, graph.nodes[layer.attrib["id"]]):
            kind, data = (
                ("Clamp", {"min": "0", "max": "6"}) if abs(high - 6) < 0.05 else ("Relu", {})
            )
        layer.attrib |= {"type": kind, "version": "opset1"}
        layer.find("data").attrib = data
        del layer.find("input")[1:]
    ids, edges = {layer.attrib["id"] for layer in quantizers}, net.find("edges")
    edges[:] = [e for e in edges if e.attrib["to-layer"] not in ids or e.attrib["to-port"] == "0"]
    return bytes(tostring(net)) if quantizers else None


def _hidden_activation(graph: Graph, quantizer: Node) -> float | None:
    """The top of a range that starts at 0: quantizers drop the ReLU that it implies."""
    source = graph.nodes[graph.copied_from(quantizer.inputs[0])[-1]]
    low, high = (evaluate(graph, name) for name in quantizer.inputs[1:3])
    if low is None or high is None or low.any() or source.op not in (Op.CONV, Op.ADD, Op.MULTIPLY):
        return None
    return float(high.max()) if graph.path(source.name, Op.CONV) else None
