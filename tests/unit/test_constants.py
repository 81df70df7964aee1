"""Filters and biases against the reference's, and what is folded into them."""

import numpy as np
import pytest

from ssdgate.diagnosis.weights import ModelWeights, differences
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.folding import affine_after, evaluate
from ssdgate.graph.graph import Graph, Node, Op

RANDOM = np.random.RandomState(0)
FILTERS, GAIN, BIAS = (
    RANDOM.normal(size=(12, 32)),
    RANDOM.uniform(0.5, 2, 12),
    RANDOM.normal(size=12),
)
FOLDED = FILTERS * GAIN[:, None]
STEP = np.abs(FOLDED).max() / 127
ROUNDED = np.rint(FOLDED / STEP) * STEP


def found(filters=ROUNDED, bias=BIAS, *, head="scores", keeps_filters=True):
    theirs = ConvWeights("conv", FILTERS, "another", None, head, GAIN, BIAS)
    ours = ConvWeights("conv", filters, "another", None, head, np.ones(12), bias)
    gaps, _ = differences(
        ModelWeights([theirs], False, True), ModelWeights([ours], True, keeps_filters)
    )
    return [(gap.what, gap.channels.tolist()) for gap in gaps]


def changed(values, index, by):
    values = values.copy()
    values[index] += by
    return values


def test_folding_rounding_and_a_scalar_ahead_are_no_difference():
    assert found() == found(ROUNDED / 6) == []


def test_filters_that_rounding_enlarges_are_not_taken_for_a_scalar_ahead():
    exact = np.vstack([FILTERS[:3], 0.7 * np.abs(FILTERS[:3]).max() / 127 * np.sign(FILTERS[3:])])
    step = np.abs(exact).max() / 127
    theirs, ours = (
        [ConvWeights("conv", filters, "another", None, None, np.ones(12), BIAS)]
        for filters in (exact, np.rint(exact / step) * step)
    )
    assert differences(ModelWeights(theirs, False, True), ModelWeights(ours, True, True)) == ([], 1)


def test_one_weight_one_bias_and_two_swapped_filters_are_found():
    assert found(changed(ROUNDED, (3, 7), 5 * STEP)) == [("filters", [3])]
    assert found(bias=changed(BIAS, 5, 0.2)) == [("biases", [5])]
    assert found(ROUNDED[[1, 0, *range(2, 12)]]) == [("filters", [0, 1])]
    assert found(changed(ROUNDED, 4, -ROUNDED[4])) == [("filters", [4])]


def test_a_whole_layers_biases_count_only_in_a_head():
    assert found(bias=BIAS - 20) == [("biases", [*range(12)])]
    assert found(bias=BIAS - 20, head=None) == []


def test_a_quantizer_that_corrects_biases_may_move_them_a_little():
    assert found(bias=BIAS + 0.45, keeps_filters=False) == []
    assert found(bias=changed(BIAS, 2, -20), keeps_filters=False) == [("biases", [2])]


def graph_of(*nodes, **constants):
    fixed = (Node(name, Op.OTHER, value=lambda v=v: np.array(v)) for name, v in constants.items())
    return Graph([Node("conv", Op.CONV, ("image", "weights")), *fixed, *nodes])


def test_batch_norm_after_a_bias_is_folded():
    graph = graph_of(
        Node("biased", Op.ADD, ("conv", "one")),
        Node("normed", Op.BATCH_NORM, ("biased", "scale", "one", "mean", "variance"), epsilon=1),
        Node("relu", Op.OTHER, ("normed",)),
        one=[1.0, 1.0],
        scale=[4.0, 6.0],
        mean=[0.0, 3.0],
        variance=[3.0, 8.0],
    )
    gain, bias = affine_after(graph, graph.nodes["conv"], 2)
    assert (gain.tolist(), bias.tolist()) == ([2, 2], [3, -3])


def test_arithmetic_behind_an_unknown_operator_leaves_the_layer_unknown():
    graph = graph_of(Node("odd", Op.OTHER, ("conv",)), Node("sum", Op.ADD, ("odd", "b")), b=[1.0])
    assert affine_after(graph, graph.nodes["conv"], 1) is None


def test_codes_behind_a_fake_quantize_are_turned_into_weights():
    node = Node("weights", Op.FAKE_QUANTIZE, ("codes", "low", "high", "a", "b"))
    graph = graph_of(node, codes=np.uint8([0, 127, 254]), low=0, high=254, a=-0.5, b=0.5)
    assert evaluate(graph, "weights") == pytest.approx([-0.5, 0, 0.5])
