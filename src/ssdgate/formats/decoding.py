"""Finds the part of a graph that turns the last layers' outputs into boxes and scores.

That part joins values of very different sizes, such as boxes in pixels and scores in 0..1, so no
quantized file that ssdgate writes computes it in 8 bits.
"""

from ssdgate.graph.graph import Graph, Node, Op

_REARRANGING = (Op.COPY, Op.TRANSPOSE, Op.FAKE_QUANTIZE)


def decoding_nodes(graph: Graph) -> set[str]:
    """Return the nodes that depend on a learned convolution, and on which none depends."""
    layers = _learned_layers(graph)
    return graph.downstream_of(layers) - graph.upstream_of(layers).nodes.keys()


def last_layers(graph: Graph) -> set[str]:
    """Return the learned convolutions whose outputs go only to the decoding."""
    decoding = decoding_nodes(graph)
    return {name for name in _learned_layers(graph) if decoding.issuperset(graph.consumers[name])}


def _learned_layers(graph: Graph) -> list[str]:
    return [conv.name for conv in graph.find(Op.CONV) if not _averages_distances(graph, conv)]


def _averages_distances(graph: Graph, conv: Node) -> bool:
    """Return whether it reads a softmax, like the fixed layer that decodes YOLOv8's boxes."""
    path = graph.path(conv.inputs[0], Op.SOFTMAX) if conv.inputs else []
    return bool(path) and all(node.op in _REARRANGING for node in path[:-1])
