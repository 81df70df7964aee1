"""Real ONNX files: from PyTorch, from tf2onnx, and published ones."""

import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from ssdgate.base.environment import child_environment
from ssdgate.cli import main
from ssdgate.survey.session import Session
from support.running import causes, check_all, findings, inspect, request, run_snippets

pytestmark = pytest.mark.slow

API_OUTPUTS = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")


@pytest.mark.parametrize(
    ("pattern", "photo"),
    [
        ("public/models/ultraface_slim/*.onnx", "public/photos/coco/000000000471.jpg"),
        ("public/models/st_fpnlite_coco_int8/*.onnx", "public/photos/coco/000000000471.jpg"),
        ("pytorch/healthy/model_dynamo.onnx", "pytorch/images/*"),
        ("pytorch/healthy/model_int8.onnx", "pytorch/images/*"),
    ],
)
def test_its_snippet_gives_the_detections_that_ssdgate_reads(pattern, photo, corpus, tmp_path):
    (model,), photo = corpus.glob(pattern), min(corpus.glob(photo))
    assert inspect(tmp_path, model) == (0, [])
    ((ids, scores, boxes),) = run_snippets(tmp_path, photo).values()
    with closing(Session([request(model)])) as session:
        (survey,) = session.surveys
        survey.cover(survey.subjects)
        expected = survey.subjects[0].detect(photo)
    count = int((expected.scores >= 0.3).sum())
    assert count
    assert ids[:count] == (expected.classes[:count] + 1).tolist()
    np.testing.assert_allclose(scores[:count], expected.scores[:count], atol=1e-3)
    np.testing.assert_allclose(boxes[:count], expected.boxes[:count], atol=1e-3)


def test_a_frozen_graph_through_tf2onnx_passes_with_its_heads_compared(corpus, tmp_path):
    graph, model = corpus / "retrained/healthy/frozen_inference_graph.pb", tmp_path / "model.onnx"
    ends = ["--inputs=image_tensor:0", f"--outputs={','.join(f'{n}:0' for n in API_OUTPUTS)}"]
    subprocess.run(
        [sys.executable, "-m", "tf2onnx.convert", "--graphdef", graph, "--output", model, *ends],
        env=child_environment(),
        check=True,
        capture_output=True,
    )
    (report,) = check_all({0: request(graph, model, images=corpus / "retrained/images")}).values()
    (heads,) = findings(report, "pass", check="heads")
    assert (report.verdict, heads.measured < 1e-4) == ("pass", True)


def test_one_entry_with_wildcards_declares_every_raw_head_file(corpus, tmp_path):
    root = corpus / "pytorch"
    for name in ("healthy/heads.onnx", "faulty/calibrated-0-1/heads_int8.onnx", "anchors.npy"):
        shutil.copy(root / name, tmp_path)
    (tmp_path / "ssdgate.toml").write_text(
        '[[artifact]]\npath = "heads*.onnx"\nanchors = "anchors.npy"\nbox_order = "xyxy"\n'
        "mean = [123.675, 116.28, 103.53]\nstd = [58.395, 57.12, 57.375]\n"
    )
    assert main(["init", str(tmp_path), "--force"]) == 0
    assert 'path = "heads*.onnx"' in (tmp_path / "ssdgate.toml").read_text()
    (report,) = check_all({0: request(tmp_path, images=root / "images")}).values()
    assert causes(report) == {"input-range"}
    assert {a.contract["anchors"].source for a in report.artifacts} == {"the declared anchors"}
