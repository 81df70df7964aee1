"""`--target opencv`, and whether the real OpenCV agrees.

`SSDGATE_OPENCV_PYTHONS` lists Pythons that each have one version of it, separated as in PATH.
"""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from ssdgate import api
from support.opencv import problems_in_opencv, run_opencv
from support.small_onnx import build, filters, node

TF1 = "retrained/healthy/tflite/model_float_regular_nms.tflite"
FROZEN = "retrained/healthy/frozen_inference_graph.pb"
# The outcomes for 4.14 and for 5.1, and words of the first failure.
FILES = {
    "yolo/healthy/model.onnx": ("pass", "pass", ""),
    "yolo/healthy/end2end/model.onnx": ("pass", "pass", ""),
    "yolo/healthy/model_nms.onnx": ("fail", "pass", "no NonMaxSuppression"),
    "yolo/healthy/model_dynamic.onnx": ("inconclusive", "pass", ""),
    "yolo/healthy/model_int8.onnx": ("inconclusive", "inconclusive", ""),
    "yolo/healthy/litert/model.tflite": ("inconclusive", "pass", ""),
    "pytorch/healthy/heads_dynamo.onnx": ("fail", "pass", "weights from another file"),
    "pytorch/healthy/model.onnx": ("fail", "pass", "no NonMaxSuppression"),
    "tf2/healthy/tflite/model_float.tflite": ("pass", "pass", ""),
    "tf2/healthy/tflite/model_dynamic_range.tflite": ("fail", "fail", "dynamic-range"),
    TF1: ("fail", "fail", "only as TF2's exporter"),
    FROZEN: ("fail", "fail", "text graph"),
}


@pytest.fixture(scope="module")
def pythons():
    """The Python of each version of OpenCV."""
    if not (listed := os.environ.get("SSDGATE_OPENCV_PYTHONS")):
        pytest.skip("set SSDGATE_OPENCV_PYTHONS")
    code = "import cv2; print(cv2.__version__.rpartition('.')[0], end='')"
    paths = listed.split(os.pathsep)
    return {subprocess.check_output([python, "-c", code], text=True): python for python in paths}


def judged(model, version):
    findings = api.inspect(model, targets=[f"opencv=={version}"]).findings
    (finding,) = (finding for finding in findings if finding.check == "target")
    return finding


def assert_opencv_agrees(pythons, model, folder, **options):
    problems = problems_in_opencv(pythons.values(), model, folder, **options)
    for version, problem in zip(pythons, problems, strict=True):
        outcome = judged(model, version).outcome
        assert outcome in ("inconclusive", "fail" if problem else "pass"), (version, problem)


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_each_version_gets_its_own_verdict(file, corpus):
    old, new = (judged(corpus / file, version) for version in ("4.14", "5.1.0"))
    assert (old.outcome, new.outcome) == FILES[file][:2]
    assert FILES[file][2] in old.message
    assert (old.cause == "host-mismatch") == (old.outcome == "fail")


def test_versions_that_were_not_measured(corpus):
    raw, tf1 = corpus / "yolo/healthy/model.onnx", corpus / TF1
    outcomes = [judged(*pair).outcome for pair in ((raw, "4.5"), (raw, "6.0"), (tf1, "6.0"))]
    assert outcomes == ["inconclusive", "pass", "inconclusive"]


@pytest.mark.slow
@pytest.mark.parametrize("file", [file for file in FILES if file != FROZEN])
def test_the_real_library_agrees(file, pythons, corpus, tmp_path):
    config = corpus / "pytorch/heads.toml" if "heads" in file else None
    images = corpus / file.partition("/")[0] / "images"
    assert_opencv_agrees(pythons, corpus / file, tmp_path, images=images, config=config)


@pytest.mark.slow
@pytest.mark.parametrize(("side", "outcome"), [(1, "fail"), (2, "pass")])
def test_a_depthwise_layer_on_one_cell(side, outcome, pythons, tmp_path):
    shapes = {"first": (8, 3, 33 - side, 33 - side), "each": (8, 1, 3, 3)}
    nodes = [
        node("Conv", ["x", "first"], ["small"], kernel_shape=[33 - side] * 2),
        node("Conv", ["small", "each"], ["y"], group=8, kernel_shape=[3, 3], pads=[1] * 4),
        node("Conv", ["x", "other"], ["z"], kernel_shape=[8, 8]),
    ]
    random, outputs = np.random.RandomState(0), {"y": [1, 8, side, side], "z": [1, 7, 25, 25]}
    weights = {name: random.randn(*shape).astype("f") for name, shape in shapes.items()}
    onnx.save(
        build(nodes, weights | {"other": filters(7, 0)}, outputs), model := tmp_path / "m.onnx"
    )
    assert [judged(model, version).outcome for version in ("4.14", "5.1")] == [outcome, "pass"]

    x = random.rand(1, 3, 32, 32).astype("f")
    (expected,) = ReferenceEvaluator(str(model)).run(["y"], {"x": x})
    np.savez(tmp_path / "in.npz", x)
    for version, python in pythons.items():
        assert run_opencv(python, model, tmp_path).returncode == 0
        with np.load(tmp_path / "out.npz") as found:
            is_right = np.allclose(found["0/y"], expected, atol=0.01)
        assert is_right == (judged(model, version).outcome == "pass")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "version", "written"),
    [
        (FROZEN, "4.14", "model_float.tflite"),
        (FROZEN, "5.1", "model.onnx"),
        ("yolo/healthy/model.onnx", "4.14", "model.onnx"),
    ],
)
def test_export_writes_a_file_that_the_version_runs(
    source, version, written, pythons, corpus, tmp_path
):
    if version not in pythons:
        pytest.skip(f"no Python has OpenCV {version}")
    out, images = tmp_path / "out", corpus / source.partition("/")[0] / "images"
    report = api.export(corpus / source, out=out, targets=[f"opencv=={version}"], images=images)
    assert report.verdict == "pass"
    assert problems_in_opencv([pythons[version]], out / written, tmp_path, images=images) == [None]


@pytest.mark.slow
def test_export_says_when_no_file_would_do(corpus, tmp_path):
    source, out = corpus / "pytorch/healthy/model.onnx", tmp_path / "out"
    report = api.export(source, out=out, targets=["opencv==4.14"], images=corpus / "pytorch/images")
    assert (report.verdict, out.exists()) == ("fail", False)
    assert "no NonMaxSuppression" in report.unrepaired[0].reason
