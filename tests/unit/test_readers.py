"""The analyses that every format shares, on graphs of a few nodes."""

import numpy as np
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ModelError
from ssdgate.base.paths import files_under
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.image_input import find_image_input
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.head import Network
from ssdgate.heads.registry import recognise_head
from ssdgate.runtimes.refusals import explain_refusal
from ssdgate.runtimes.tflite import TFLITE_RUNTIME
from ssdgate.sidefiles.text import decode

IMAGE = Tensor("image", "image", "image", (1, 64, 96, 3))
API_NAMES = ("detection_boxes", "detection_classes", "detection_scores")


def constant(name, value):
    return Node(name, Op.OTHER, value=lambda: np.array(value))


def network(*more, lead_in=()):
    first = Node("conv", Op.CONV, (lead_in[-1].name if lead_in else "image",))
    heads = (Node(name, Op.CONCAT, ("conv",)) for name in ("offsets", "logits"))
    return Graph([Node("image", Op.OTHER), *lead_in, first, *heads, *more])


def test_scaling_ahead_of_the_first_convolution_is_read():
    steps = [
        constant("gain", np.float32(2 / 255)),
        constant("one", 1.0),
        Node("scaled", Op.MULTIPLY, ("image", "gain")),
        Node("shifted", Op.SUBTRACT, ("scaled", "one")),
    ]
    image = find_image_input(network(lead_in=steps), [IMAGE])
    assert (image.size, image.layout, str(image.own_scaling)) == ((64, 96), "NHWC", "-1..1")
    assert find_image_input(network(), [IMAGE]).own_scaling is None


def test_a_planar_input_is_told_by_its_shape():
    image = find_image_input(network(), [Tensor("image", "image", "image", (1, 3, 64, 96))])
    assert (image.size, image.layout) == ((64, 96), "NCHW")


def head_of(graph, outputs):
    return recognise_head(Network(graph, IOSpec.of_type().input, outputs))


def test_raw_heads_of_one_width_are_told_apart_by_the_score_converter():
    graph = network(Node("a", Op.SOFTMAX, ("logits",)), Node("b", Op.COPY, ("offsets",)))
    heads = head_of(graph, {n: Tensor(n, n, n, (1, 16, 4)) for n in "ba"})
    assert (heads.tensors["scores"].ref, heads.converter, heads.background) == ("a", "softmax", 0)


def test_a_classifier_is_no_detector():
    graph = network(Node("pooled", Op.POOL, ("conv",)))
    with pytest.raises(ModelError, match="as a classifier does"):
        head_of(graph, {"pooled": Tensor("pooled", "pooled", "pooled", (1, 10))})


@pytest.mark.parametrize(("factors", "in_pixels"), [([64, 96] * 2, True), ([1.0] * 4, False)])
def test_boxes_that_are_multiplied_by_the_size_are_pixels(factors, in_pixels):
    graph = network(
        constant("by", factors), Node("detection_boxes", Op.MULTIPLY, ("offsets", "by"))
    )
    outputs = head_of(graph, {name: Tensor(name, name, name) for name in API_NAMES}).outputs
    assert bool(outputs.in_pixels) is in_pixels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["a", "café", "été\nthé\n", "Øl\r\n€5", "x" * 300_000 + "é\n"], ids=len
)
def test_text_is_read_however_short_or_long(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(("op", "role"), [(Op.COPY, "encodings"), (Op.EXP, "boxes")])
def test_detection_boxes_straight_from_a_convolution_are_offsets(op, role):
    graph = network(Node("detection_boxes", op, ("offsets",)), Node("s", Op.SIGMOID, ("logits",)))
    outputs = {name: Tensor(name, name, name, (1, 16, 4)) for name in ("detection_boxes", "s")}
    assert {*head_of(graph, outputs).tensors} == {"scores", role}


@pytest.mark.parametrize(
    ("words", "outcome"),
    [("The model is not a valid Flatbuffer buffer", "fail"), ("Something new", "inconclusive")],
)
def test_only_a_refusal_that_is_understood_accuses_the_file(words, outcome):
    assert explain_refusal(TFLITE_RUNTIME, words).outcome == outcome


def test_folders_past_the_limit_are_refused(tmp_path):
    tmp_path.joinpath(*"a" * 70).mkdir(parents=True)
    with pytest.raises(UsageError, match="nest more than 64 deep"):
        list(files_under(tmp_path))
