"""The highest score that a quantized file can give, and the ranges that allow every score."""

import math

import pytest

from ssdgate.graph.graph import Graph, Node, Op
from ssdgate.graph.score_range import read_score_range

HEADS = {"near": (-9.0, 0.5), "far": (-9.0, -2.0), "joined": (-9.0, 3.0), "boxes": (-3.0, 3.0)}


def score_range(converter, spans, columns=None):
    graph = Graph(
        [
            Node("image", Op.OTHER),
            Node("stem", Op.CONV, ("image",)),
            Node("swish", Op.SIGMOID, ("stem",)),
            *(Node(name, Op.CONV, ("swish",)) for name in ("near", "far", "boxes")),
            Node("joined", Op.CONCAT, ("near", "far")),
            Node("scores", converter, ("joined",)),
            Node("output", Op.COPY, ("scores",)),
        ]
    )
    return read_score_range(graph, spans, None, columns)


def test_the_best_head_limits_a_sigmoid():
    assert score_range(Op.SIGMOID, HEADS).highest == pytest.approx(1 / (1 + math.exp(-0.5)))


def test_a_quantizer_behind_the_sigmoid_limits_it_too():
    assert score_range(Op.SIGMOID, HEADS | {"output": (0.0, 0.4)}).highest == 0.4


def test_a_softmax_is_limited_by_the_width_of_the_range_and_by_its_classes():
    highest = score_range(Op.SOFTMAX, {"joined": (-1.0, 2.0)}, columns=11).highest
    assert highest == pytest.approx(math.exp(2) / (math.exp(2) + 10 * math.exp(-1)))


def test_a_float_file_has_no_limit():
    assert score_range(Op.SIGMOID, {}).highest is None


@pytest.mark.parametrize("converter", [Op.SIGMOID, Op.SOFTMAX])
def test_widened_ranges_allow_every_score_and_leave_other_tensors_alone(converter):
    spans = HEADS | {"stem": (-1.0, 1.0), "joined": (-1.0, 1.0), "output": (0.0, 0.4)}
    widened = score_range(converter, spans, columns=91).widened(spans)
    assert score_range(converter, widened, columns=91).highest > 0.99
    assert (widened["boxes"], widened["stem"]) == (spans["boxes"], spans["stem"])
