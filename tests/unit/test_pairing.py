"""Layers are paired by their place, in execution order, and decayed ones are no evidence."""

from dataclasses import replace

import numpy as np
import pytest

from ssdgate.detection.boxes import BoxCoder
from ssdgate.diagnosis.weights import ModelWeights, differences
from ssdgate.graph.conv_weights import ConvWeights, read_conv_weights, read_error
from ssdgate.graph.decay import cut_off_layers, idle_layers
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.pairing import pair_layers
from ssdgate.graph.weight_similarity import compare_convs
from ssdgate.repair.weight_search import holds_weights_of

# Every layer has one shape, so that only the graph tells them apart.
FEEDERS = {
    "stem": None,
    "body": "stem",
    "near boxes": "body",
    "near scores": "body",
    "extra": "body",
    "far boxes": "extra",
    "far scores": "extra",
}


def network(seed=0, **changes):
    random, kernels = np.random.RandomState(seed), []
    for name, feeder in FEEDERS.items():
        kernel = ConvWeights(
            name,
            random.normal(size=(12, 72)).astype(np.float32),
            after=feeder,
            reads=None,
            head=name.partition(" ")[2] or None,
            gain=np.ones(12),
            bias=random.normal(size=12),
            node=name,
            feeders=frozenset(filter(None, [feeder])),
            sees_the_image=feeder is None,
        )
        change = changes.get(name.replace(" ", "_"), lambda kernel: {})
        kernels.append(replace(kernel, **change(kernel)))
    return kernels


def decayed(kernel):
    return {"filters": kernel.filters * 1e-30}


def rounded_away(kernel):
    return {"filters": kernel.filters * 0, "bias": kernel.bias * 0}


def differing(theirs, ours):
    found, _ = differences(ModelWeights(theirs, False, True), ModelWeights(ours, True, True))
    return {difference.conv.name for difference in found}


def test_layers_of_one_shape_are_paired_by_place_whatever_their_weights_and_order():
    ours = network(seed=1)
    ours = [ours[n] for n in (0, 1, 4, 6, 3, 5, 2)]
    paired = pair_layers(network(), ours)
    assert [[peer.name for peer in peers] for peers in paired] == [[k.name] for k in ours]


def test_two_layers_that_have_each_others_weights_differ():
    near, far = ({"filters": k.filters, "bias": k.bias} for k in network()[3::3])
    swapped = network(near_scores=lambda _: far, far_scores=lambda _: near)
    assert differing(network(), swapped) == {"near scores", "far scores"}


def test_box_heads_may_all_put_x_first_but_not_only_one_of_them():
    def x_first(kernel):
        order = np.arange(12) ^ 1
        return {"filters": kernel.filters[order], "bias": kernel.bias[order]}

    assert differing(network(), network(near_boxes=x_first, far_boxes=x_first)) == set()
    assert len(differing(network(), network(far_boxes=x_first))) == 1


def test_a_decayed_layer_and_all_that_only_it_feeds_are_idle():
    idle = idle_layers(network(extra=decayed))
    assert {kernel.name for kernel in idle} == {"extra", "far boxes", "far scores"}


def test_a_layer_that_only_decayed_ones_read_is_idle():
    idle = idle_layers(network(far_boxes=decayed, far_scores=decayed))
    assert {kernel.name for kernel in idle} == {"extra", "far boxes", "far scores"}


def test_what_a_converter_does_to_idle_layers_is_no_difference():
    theirs = network(extra=decayed)
    ours = network(extra=rounded_away, far_boxes=rounded_away, far_scores=rounded_away)
    assert differing(theirs, ours) == set()
    compared = compare_convs(theirs, ours, quantized=True)
    assert [layer.name for layer in compared] == ["body", "near boxes", "near scores"]


def test_a_layer_that_is_dead_in_only_one_file_differs():
    assert differing(network(), network(extra=rounded_away)) == {"extra"}


def test_a_layer_that_reads_a_constant_counts_only_if_the_reference_is_alive_there():
    def reads_a_constant(kernel):
        return {"feeders": frozenset(), "after": None}

    folded = network(far_boxes=reads_a_constant, far_scores=reads_a_constant)
    folded = [kernel for kernel in folded if kernel.name != "extra"]
    assert [k.name for k in cut_off_layers(network(), folded)] == ["far boxes", "far scores"]
    assert cut_off_layers(network(extra=decayed), folded) == []
    assert cut_off_layers(folded, folded) == cut_off_layers(network(), network()) == []


@pytest.mark.parametrize(("input_scale", "expected"), [(1e-9, set()), (0.02, {"far scores"})])
def test_other_weights_count_only_if_their_input_is_large_enough(input_scale, expected):
    reads = Tensor("t", "t", dtype="uint8", quantization=(input_scale, 0))
    ours = network(far_scores=lambda k: {"filters": np.rint(k.filters), "reads": reads})
    assert differing(network(), ours) == expected


def convolutions(*names_and_inputs):
    weights = Node("weights", Op.OTHER, value=lambda: np.ones((2, 1, 1, 2), np.float32))
    layers = (Node(n, Op.CONV, (source, "weights"), label=n) for n, source in names_and_inputs)
    return Graph([Node("image", Op.OTHER), weights, *layers])


def test_layers_that_are_stored_by_name_are_read_in_execution_order():
    graph = convolutions(("a", "b"), ("b", "c"), ("c", "image"))
    assert [k.name for k in read_conv_weights(graph, {}, lambda stored, _: stored)] == [
        "c",
        "b",
        "a",
    ]


def test_an_error_while_reading_weights_is_kept():
    graph = convolutions(("a", "image"))
    unknown_outputs = read_conv_weights(graph, {}, lambda stored, _: stored.transpose(0, 1))
    assert (unknown_outputs, read_error(unknown_outputs)) == (
        [],
        "ValueError: axes don't match array",
    )
    assert read_error(read_conv_weights(graph, {}, lambda stored, _: stored)) is None


def test_no_coder_is_fitted_to_encodings_that_hardly_change():
    random = np.random.RandomState(0)
    coder = BoxCoder(random.uniform(0.2, 0.8, (50, 4)), np.array([10.0, 10, 5, 5]))
    constant = random.normal(size=(50, 4))
    pictures = (constant + random.normal(0, 1e-6, constant.shape) for _ in range(3))
    assert BoxCoder.recover(*((e, np.float32(coder.decode(e))) for e in pictures)) is None


@pytest.mark.parametrize(
    "store",
    [
        lambda w: w.astype("<f4"),
        lambda w: w.T.astype("<f4"),
        lambda w: w.reshape(12, 9, 8).transpose(0, 2, 1).astype("<f2"),
        lambda w: np.rint(w * 127 / np.abs(w).max(axis=1, keepdims=True)).astype("i1"),
        lambda w: np.rint(w * 25 + 110).astype("u1"),
    ],
    ids=["channels last", "filters last", "channels first in FP16", "int8", "uint8"],
)
def test_class_weights_are_found_in_the_remains_of_a_file(store):
    noise = np.random.RandomState(2).bytes(100_001)
    content = noise + store(network()[3].filters).tobytes() + noise[:50]
    assert holds_weights_of(content, network())
    assert not holds_weights_of(content, network(seed=1))


def test_a_shared_backbone_or_an_empty_file_shows_no_model():
    assert not holds_weights_of(network()[1].filters.tobytes(), network())
    assert not holds_weights_of(b"", network())
