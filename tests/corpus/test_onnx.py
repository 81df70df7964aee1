"""Real ONNX files: from PyTorch, from tf2onnx, and published ones."""

import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from ssdgate.base.environment import child_environment
from ssdgate.base.scaling import IMAGENET
from ssdgate.cli import main
from ssdgate.evaluation.session import Session
from support.repairing import fixing, run_all, trouble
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
        (survey,) = session.evaluations
        survey.run(survey.cases)
        expected = survey.cases[0].detect(photo)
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


def repaired_and_its_error(folder, name, corpus, tmp_path):
    """Return the report of `fix`, the written model, and its error on the bare runtime."""
    folder, images = corpus / "hosts" / folder, corpus / "pytorch/images"
    done = run_all({"it": fixing(request(folder, images=images), tmp_path / "out")})["it"]
    assert (done.verdict, trouble(done)) == ("pass", [])
    exact, written = (
        onnxruntime.InferenceSession(path)
        for path in (folder / "heads.onnx", tmp_path / "out" / name)
    )
    (port,) = exact.get_inputs()
    image = Image.open(min(images.iterdir())).convert("RGB").resize(port.shape[:1:-1])
    pixels = (np.asarray(image) - np.array(IMAGENET.mean)) / IMAGENET.std
    feed = {port.name: pixels.transpose(2, 0, 1)[None].astype(np.float32)}
    pairs = zip(exact.run(None, feed), written.run(None, feed), strict=True)
    error = max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for theirs, ours in pairs)
    return done, onnx.load(tmp_path / "out" / name), error


def test_an_8_bit_file_is_made_anew_from_a_source_of_opset_11(corpus, tmp_path):
    _, model, error = repaired_and_its_error(
        "onnx_opset11_int8", "heads_int8.onnx", corpus, tmp_path
    )
    assert [opset.version for opset in model.opset_import if not opset.domain] == [11]
    assert error < 0.1


def test_16_bit_activations_with_a_wrong_range_are_recalibrated_in_16_bits(corpus, tmp_path):
    done, model, error = repaired_and_its_error(
        "onnx_16bit_wrong_range", "heads_a16.onnx", corpus, tmp_path
    )
    assert [change.cause for change in done.changes] == ["input-range"]
    assert [entry.precision for entry in done.artifacts] == ["float32", "16-bit"]
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    quantizers = [node for node in model.graph.node if node.op_type == "QuantizeLinear"]
    assert {stored[node.input[2]].dtype.name for node in quantizers} == {"uint16"}
    # ImageNet's normalization spans 4.76, which must take all 65,536 codes.
    assert stored[quantizers[0].input[1]] * 65535 == pytest.approx(4.76, abs=0.05)
    assert error < 0.1
