"""`ssdgate inspect` on real models."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from ssdgate.base.environment import child_environment
from ssdgate.images.files import open_picture
from ssdgate.survey.session import Session
from support.editing import edited_graph, edited_tflite
from support.running import inspect, request

RUN_SNIPPETS = """
import json, sys
found = {}
for artifact in json.load(open("report.json"))["artifacts"]:
    if artifact["snippet"]:
        exec(artifact["snippet"], scope := {})
        if "ids" in scope:
            found[artifact["path"]] = [scope[name].tolist() for name in ("ids", "scores", "boxes")]
json.dump(found, open("found.json", "w"))
"""


@pytest.mark.slow
def test_every_snippet_gives_the_detections_that_ssdgate_reads(corpus, tmp_path):
    healthy = corpus / "retrained" / "healthy"
    reordered = tmp_path / 'it\'s a "TF2" order.tflite'
    with edited_tflite(healthy / "tflite" / "model_float.tflite", reordered) as file:
        file.main.outputs = file.main.outputs[[2, 0, 3, 1]]
    assert inspect(tmp_path, healthy, reordered) == (0, [])
    shutil.copy(min((corpus / "retrained" / "images").glob("*.jpg")), tmp_path / "photo.jpg")
    subprocess.run(
        [sys.executable, "-c", RUN_SNIPPETS],
        cwd=tmp_path,
        env=child_environment(),
        check=True,
        capture_output=True,
    )
    found = json.loads((tmp_path / "found.json").read_text())
    assert len(found) == 12  # the thirteenth returns raw heads

    with closing(Session([request(healthy, reordered)])) as session:
        for subject in session.surveys[0].subjects:
            if expected := subject.runner.read(open_picture(tmp_path / "photo.jpg")).detections:
                ids, scores, boxes = (part[:5] for part in found[subject.export.name])
                assert ids == (expected.classes[:5] + 1).tolist()
                np.testing.assert_allclose(scores, expected.scores[:5], atol=1e-3)
                np.testing.assert_allclose(boxes, expected.boxes[:5], atol=1e-3)


def test_it_says_when_no_model_optimizer_config_can_fit(corpus, tmp_path):
    healthy = corpus / "retrained" / "healthy"
    with edited_graph(healthy / "frozen_inference_graph.pb", tmp_path / "static.pb") as graph:
        graph.rename("Postprocessor/Shape", "folded")
    _, (failure,) = inspect(
        tmp_path, tmp_path / "static.pb", healthy / "openvino/ssd_support_api_v1.15.json"
    )
    assert "--input_shape" in failure["fix"]
    assert "ovc " in failure["fix"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["training/model.ckpt-600.meta"], "training-graph"),
        (["training/model.ckpt-600.index"], "not-frozen"),
        (["healthy/tflite/tflite_graph.pbtxt"], "converter-input"),
        (["faulty/dummy_quant_default_ranges"], "dummy-ranges"),
        (["faulty/calibration_0_1", "pipeline.config"], "input-range"),
    ],
)
def test_what_is_wrong_on_its_face(files, cause, corpus, tmp_path):
    code, failures = inspect(tmp_path, *(corpus / "retrained" / file for file in files))
    assert (code, [failure["cause"] for failure in failures]) == (1, [cause])


@pytest.mark.parametrize(
    ("file", "target", "code", "words"),
    [
        ("frozen_inference_graph.pb", "tensorflow==1.15.5", 0, ""),
        ("frozen_inference_graph.pb", "tensorflow==1.14", 1, "NonMaxSuppressionV5 (from 1.15)"),
        ("saved_model", "tensorflow==2.22", 0, ""),
        ("tflite/model_float.tflite", "tflite==1.13", 0, ""),
        ("tflite/model_float.tflite", "tflite==1.5", 3, ""),
        ("tflite/model_float.tflite", "openvino==2024.6", 3, ""),
        ("tflite/model_dynamic_range.tflite", "tflite==1.15", 1, "CONV_2D version 5"),
        ("tflite/model_dynamic_range.tflite", "edgetpu", 1, "computes in float"),
        ("tflite/model_uint8.tflite", "edgetpu", 0, ""),
        ("openvino/FP32", "openvino==2021.4", 0, ""),
        ("openvino/FP32", "openvino==2019.3", 1, "lacks"),
        ("openvino/ovc", "openvino==2021.4", 1, "IR version 11 (from 2022.1)"),
        ("../../public/models/edgetpu_face", "edgetpu", 1, "already"),
    ],
)
def test_target(file, target, code, words, corpus, tmp_path):
    found, failures = inspect(tmp_path, corpus / "retrained/healthy" / file, "--target", target)
    assert found == code
    assert words in "".join(failure["message"] for failure in failures)
