"""Models that ssdgate names but does not check: those of other runtimes, and of other kinds."""

import json
import struct

import numpy as np
import onnx
import pytest
from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate import api
from ssdgate.base.findings import ModelError
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.ssd import SsdHead
from ssdgate.heads.ssd_graph import has_a_row_per_anchor
from ssdgate.release.opening import open_release
from support import small_onnx
from support.running import request

ENGINE = b"ftrt" + bytes(60)
CAFFE = b"\n\x03ssd\xa2\x06\x14\n\x05conv1\x12\x0bConvolution"
CORE_ML = b"\x08\x04\x12\x02\n\x00\xa2\x1f\x02\n\x00"  # the last field is 500, a neural network
PROTOTXT = b'# SSD\nname: "ssd"\nlayer {\n  name: "conv1"\n  type: "Convolution"\n}\n'
DARKNET_CFG = b"# Testing\n[net]\nwidth=416\n\n[convolutional]\nfilters=16\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def trouble(inspection):
    return [(f.outcome, f.cause) for f in inspection.findings if f.outcome != "pass"]


@pytest.fixture
def detector(tmp_path):
    return write(tmp_path / "detector.onnx", small_onnx.heads())


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("web", b'{"format": "layers-model", "modelTopology": {', "a TF.js layers model"),
        ("m.json", b'{"weightsManifest": [{"paths": 7}]}', "a TF.js model"),
        ("m.json", b'[{"weights": [{"shape": [3], "dtype": "float32"}]}]', "a TF.js model"),
        ("m.txt", b"7767517\r\n2 2\r\nInput data 0 1 data\r\n", "an NCNN model"),
        ("m.param", b"2 2\nInput data 0 1 data\n", "an NCNN model"),
        ("m.param.bin", struct.pack("<3i", 7767517, 2, 2), "an NCNN model"),
        ("m.dat", CAFFE, "a Caffe model"),
        ("m.caffemodel", b"\x12\x00", "a Caffe model"),
        ("m.weights", struct.pack("<3iq", 0, 2, 5, 64000), "a Darknet model"),
        ("m.dat", CORE_ML, "a Core ML model"),
        ("m.mlpackage/Data/com.apple.CoreML/model.mlmodel", CORE_ML, "a Core ML model"),
        ("m.mlmodelc/coremldata.bin", bytes(8), "a Core ML model"),
        ("m.plan", ENGINE, "a TensorRT model"),
        ("m.dat", struct.pack("<i", 2) + b"{}" + ENGINE, "a TensorRT model"),
        ("m.rknn", b"RKNN" + bytes(8), "RKNN"),
    ],
)
def test_a_model_of_another_runtime_is_not_checked(name, content, words, detector, tmp_path):
    model = write(tmp_path / name, content)
    for given in (tmp_path, model):
        inspection = api.inspect(given)
        assert trouble(inspection) == [("inconclusive", "cannot-run")]
        (finding,) = (f for f in inspection.findings if f.cause)
        assert (finding.artifact, words in finding.message) == (model.as_posix(), True)


@pytest.mark.parametrize(("content", "format_"), [(PROTOTXT, "caffe"), (DARKNET_CFG, "darknet")])
def test_layers_without_weights_are_a_supporting_file(content, format_, detector, tmp_path):
    layers = write(tmp_path / "layers.txt", content)
    inspection = api.inspect(tmp_path)
    assert (trouble(inspection), inspection.artifacts[-1].format) == ([], format_)
    assert trouble(api.inspect(layers)) == [("inconclusive", "cannot-run")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.bin", struct.pack("<3iq", 0, 2, 5, 64000)),
        ("model.bin", np.linspace(-1, 1, 500, dtype="f").tobytes()),
        ("class.weights", b"0.5 1.0 2.0\n"),
        ("setup.cfg", b"[net]\nproxy = none\n"),
        ("solver.prototxt", b'net: "train.prototxt"\ntype: "SGD"\n'),
        ("config.pbtxt", b'name: "ssd"\nplatform: "tensorrt_plan"\ninput { data_type: TYPE_FP32 }'),
        ("train.param", b"32 300\nlearning rate 0.1\n"),
        ("notes.engine", b"ptrt is how an engine begins\n"),
        ("log.json", json.dumps({"error": 'no "modelTopology": {} in it'}).encode()),
        ("search.index", bytes(100)),
    ],
)
def test_an_ordinary_file_is_no_model(name, content, detector, tmp_path):
    write(tmp_path / name, content)
    inspection = api.inspect(tmp_path)
    assert (trouble(inspection), len(inspection.artifacts)) == ([], 1)


@pytest.mark.parametrize("place", ["classifier.onnx", "other/classifier.onnx"])
def test_a_classifier_that_was_found_is_set_aside_with_its_labels(place, detector, tmp_path):
    classifier = write(tmp_path / place, small_onnx.classifier(10))
    write(classifier.with_name("breeds.txt"), "\n".join("abcdefghij").encode())
    labels = write(tmp_path / "labels.txt", b"cat\ndog\n")
    inspection = api.inspect(tmp_path)
    assert (inspection.verdict, trouble(inspection)) == ("pass", [])
    (finding,) = (f for f in inspection.findings if f.artifact == classifier.as_posix())
    assert "set aside" in finding.message
    assert [*open_release(request(tmp_path)).label_maps] == [labels.as_posix()]


def test_a_classifier_fails_if_it_was_named_or_is_alone(detector, tmp_path):
    classifier = write(tmp_path / "other/classifier.onnx", small_onnx.classifier())
    folder = classifier.parent
    for paths in ([classifier], [folder], [tmp_path, classifier], [detector, folder]):
        assert trouble(api.inspect(*paths)) == [("fail", "not-a-detector")]


def test_an_export_that_lost_its_network_is_not_set_aside(detector, tmp_path):
    nodes = [small_onnx.node("Relu", ["x"], ["y"])]
    write(tmp_path / "cut.onnx", small_onnx.build(nodes, {}, {"y": [1, 3, 32, 32]}))
    assert trouble(api.inspect(tmp_path)) == [("fail", "not-a-detector")]


def test_a_graph_that_only_holds_weights_for_opencv_is_not_checked(tmp_path):
    graph = graph_pb2.GraphDef()
    graph.node.add(name="data", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    for head in ("mbox_loc", "mbox_conf"):
        weights = graph.node.add(name=f"{head}/weights", op="Const").attr["value"].tensor
        weights.dtype = types_pb2.DT_FLOAT
        weights.float_val.append(1)
        graph.node.add(name=head, op="Conv2D", input=["data", f"{head}/weights"])
    model = write(tmp_path / "face.pb", graph)
    text = (
        'node { name: "data" op: "Placeholder" }\n'
        'node { name: "loc" op: "Conv2D" input: "data:0" input: "%s/weights" }\n'
        'node { name: "out" op: "DetectionOutput" input: "loc" }\n'
    )
    (tmp_path / "layers.pbtxt").write_text(text % "another_model")
    assert api.inspect(tmp_path).verdict == "pass"

    (tmp_path / "layers.pbtxt").write_text(text % "mbox_loc")
    for given in (tmp_path, model):
        (finding,) = api.inspect(given).findings
        assert (finding.outcome, finding.cause) == ("inconclusive", "cannot-run")
        assert "with layers.pbtxt, it is a model for OpenCV" in finding.message


@pytest.mark.parametrize(
    ("boxes", "scores", "in_rows"),
    [
        ((1, 1917, 4), (1, 1917, 91), True),
        ((1, 1917, 1, 4), (1, 1917, 91), True),
        ((1, 896, 16), (1, 896, 1), True),
        ((None, None, None), (None, None, None), True),
        ((1, 4, 8400), (1, 80, 8400), False),
        ((1, 4, 8400), (1, 4, 8400), False),
        ((1, 4, None), (1, 80, None), False),
        ((1, 8400, 4), (1, 80, 8400), False),
        ((1, 19, 19, 12), (1, 19, 19, 9), False),
        ((1, 12, 19, 19), (1, 12, 19, 19), False),
    ],
)
def test_which_shapes_have_a_row_for_each_anchor(boxes, scores, in_rows):
    assert has_a_row_per_anchor(boxes, scores) is in_rows


def test_heads_with_channels_first_are_not_read_as_four_anchors(tmp_path):
    onnx.save(small_onnx.heads(channels_first=True, classes=80), tmp_path / "model.onnx")
    detector = open_release(request(tmp_path)).exports[0].detector
    assert (detector.head.name, len(detector.head.unknown_outputs)) == ("unknown", 2)

    # A file that states no shapes shows them only when it runs.
    arrays = {"encodings": np.zeros((1, 4, 8400)), "scores": np.zeros((1, 80, 8400))}
    head = SsdHead(tensors={role: Tensor(role, role) for role in arrays})
    with pytest.raises(ModelError, match="one row for each anchor") as refusal:
        head.decode(arrays, IOSpec.of_type(), None)
    assert refusal.value.outcome == "inconclusive"
