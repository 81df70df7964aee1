"""The quantized tensors that class scores pass through, and the highest score that they can hold.

Calibration images rarely reach a model's highest scores. If a quantizer limits the logits to
the range that it saw, the file can never give a higher score on any image.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ssdgate.graph.graph import Graph, Node, Op

ValueRange = tuple[float, float]
# The logit of 255/256, which is the highest score that an 8-bit tensor holds.
_MAX_LOGIT = math.log(255)
_KEEP_VALUES = (Op.COPY, Op.TRANSPOSE, Op.CONCAT, Op.FAKE_QUANTIZE, Op.SLICE, Op.GATHER, Op.TOP_K)
_ACTIVATIONS = (Op.SIGMOID, Op.SOFTMAX)


@dataclass(frozen=True)
class ScoreRange:
    highest: float | None = None  # None if no quantized tensor limits its scores
    # The actual range and the smallest sufficient range of each such tensor, keyed by its ref.
    ranges: Mapping[str, ValueRange] = field(default_factory=dict)
    needed: Mapping[str, ValueRange] = field(default_factory=dict)
    # The widest range of a quantized tensor in which its scores are joined with other values.
    shared: ValueRange | None = None

    def widened(self, ranges: Mapping[str, ValueRange]) -> dict[str, ValueRange]:
        """Return these ranges, widened where necessary to hold every possible score."""
        widened = dict(ranges)
        for ref in ranges.keys() & self.needed.keys():
            (low, high), needed = ranges[ref], self.needed[ref]
            widened[ref] = min(low, needed[0]), max(high, needed[1])
        return widened


def read_score_range(
    graph: Graph, ranges: Mapping[str, ValueRange], raw_logits: str | None, columns: int | None
) -> ScoreRange:
    """Follow the scores from the last convolutions to the outputs.

    `ranges` gives the range of each quantized node. `raw_logits` is the node with the class logits,
    if the model leaves their sigmoid or softmax to the application. `columns` is the number of
    logits of each anchor, if that is known.
    """
    converters = [node for node in graph.find(*_ACTIVATIONS) if _is_final(graph, node)]
    ends = [(node.inputs[0], node.op is Op.SOFTMAX, node.name) for node in converters]
    if raw_logits and not converters:
        ends = [(raw_logits, columns != 1, "")]
    needed, highest, shared = dict[str, ValueRange](), [], list[ValueRange]()
    for logits, by_softmax, scores in ends:
        low, high = _effective_range(graph, ranges, logits)
        # Under a softmax, every other class may be at the lowest logit.
        margin = high - low - math.log(max((columns or 2) - 1, 1)) if by_softmax else high
        top = 0.5 + 0.5 * math.tanh(margin / 2)
        upstream = (node.name for node in graph.ancestors(logits, stop=[Op.CONV]))
        needed |= dict.fromkeys(upstream, (-_MAX_LOGIT if by_softmax else 0.0, _MAX_LOGIT))
        downstream = [*_pass_through_nodes(graph, scores)] if scores else []
        needed |= dict.fromkeys(downstream, (0.0, 255 / 256))
        joins = (name for name in downstream if graph.nodes[name].op is Op.CONCAT)
        joined = {name for join in joins for name in _pass_through_nodes(graph, join)}
        shared += (ranges[name] for name in joined & ranges.keys())
        highest.append(min([top, *(ranges[name][1] for name in downstream if name in ranges)]))
    # Constants, such as a bias that is added on its own, keep their ranges.
    computed = graph.downstream_of(node.name for node in graph.find(Op.CONV))
    limiting = needed.keys() & ranges.keys() & computed
    refs = {name: graph.nodes[name].ref or name for name in limiting}
    return ScoreRange(
        max(highest) if refs else None,
        ranges={ref: ranges[name] for name, ref in refs.items()},
        needed={ref: needed[name] for name, ref in refs.items()},
        shared=max(shared, key=lambda limits: limits[1] - limits[0], default=None),
    )


def _is_final(graph: Graph, converter: Node) -> bool:
    """Return False for a sigmoid inside the network, such as that of a swish activation."""
    is_hidden = graph.path(converter.name, Op.CONV, downstream=True)
    return bool(converter.inputs and not is_hidden and graph.path(converter.name, Op.CONV))


def _sources(node: Node) -> tuple[str, ...]:
    """Return the inputs whose values a node passes on unchanged."""
    if node.op not in _KEEP_VALUES:
        return ()
    return node.inputs if node.op is Op.CONCAT else node.inputs[:1]


def _effective_range(
    graph: Graph, ranges: Mapping[str, ValueRange], name: str, depth: int = 32
) -> ValueRange:
    """Return the range to which a node's own quantizer and earlier ones limit its values."""
    low, high = ranges.get(name, (-math.inf, math.inf))
    sources = _sources(graph.nodes[name]) if name in graph.nodes and depth else ()
    computed = (s for s in sources if s in graph.nodes and not graph.nodes[s].value)
    if upstream := [_effective_range(graph, ranges, source, depth - 1) for source in computed]:
        low, high = max(low, min(s[0] for s in upstream)), min(high, max(s[1] for s in upstream))
    return low, high


def _pass_through_nodes(graph: Graph, start: str) -> Iterator[str]:
    """Yield a node and all those that its values pass on to unchanged."""
    queue, seen = [start], {start}
    while queue:
        yield (name := queue.pop())
        readers = {r for r in graph.consumers[name] if name in _sources(graph.nodes[r])} - seen
        seen |= readers
        queue += readers
