"""Finds the inputs through which an application sets a model's NMS."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import LEAVES_SLOTS
from ssdgate.graph.graph import Graph, Op, Tensor
from ssdgate.graph.nms_settings import score_converter

# By the field of `Nms` that it sets, the value that ssdgate gives to such an input.
_VALUES = {"max_detections": 100, "iou": USUAL_NMS.iou, "score_threshold": LEAVES_SLOTS}


@dataclass(frozen=True)
class NmsInput:
    tensor: Tensor
    setting: str  # a field of `Nms`

    @property
    def value(self) -> float:
        return _VALUES[self.setting]


def find_nms_inputs(graph: Graph, inputs: Sequence[Tensor]) -> tuple[NmsInput, ...]:
    scalars = {t.node: t for t in inputs if math.prod(n or 1 for n in t.shape or ()) == 1}
    found = {
        scalars[name]: setting
        for setting, operand in _settings(graph)
        for name in (node.name for node in graph.values_in(operand))
        if name in scalars and not graph.path(name, Op.CONV, downstream=True)
    }
    return tuple(NmsInput(tensor, setting) for tensor, setting in found.items())


def with_values(graph: Graph, inputs: Sequence[NmsInput]) -> Graph:
    """Return the graph with each of these inputs as a constant of the value that it is given."""
    values = {given.tensor.node: np.array(given.value) for given in inputs}
    if not values:
        return graph
    return Graph(
        replace(node, value=values[name].copy) if name in values else node
        for name, node in graph.nodes.items()
    )


def _settings(graph: Graph) -> Iterator[tuple[str, str]]:
    """Yield each setting of an NMS with the node that gives its value."""
    for node in graph.find(Op.NMS, Op.COMBINED_NMS):
        limits = ["max_detections"] * (1 + (node.op is Op.COMBINED_NMS))
        yield from zip([*limits, "iou", "score_threshold"], node.inputs[2:], strict=False)
    for node in graph.find(Op.GREATER):
        if node.inputs[1:] and score_converter(graph, node.inputs[0]):
            yield "score_threshold", node.inputs[1]
