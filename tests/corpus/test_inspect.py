"""`ssdgate inspect` on real models."""

import gzip
from contextlib import closing

import numpy as np
import pytest

from ssdgate import api
from ssdgate.base.paths import files_under
from ssdgate.evaluation.session import Session
from ssdgate.formats import foreign
from ssdgate.formats.identify import read_head
from ssdgate.images.files import open_picture
from ssdgate.release.opening import open_release
from support.describing import FLOAT, RAW, described
from support.editing import edited_graph, edited_tflite
from support.running import inspect, request, run_snippets


@pytest.mark.slow
def test_every_snippet_gives_the_detections_that_ssdgate_reads(corpus, tmp_path):
    healthy = corpus / "retrained" / "healthy"
    reordered = tmp_path / 'it\'s a "TF2" order.tflite'
    with edited_tflite(healthy / "tflite" / "model_float.tflite", reordered) as file:
        file.main.outputs = file.main.outputs[[2, 0, 3, 1]]
    assert inspect(tmp_path, healthy, reordered) == (0, [])
    found = run_snippets(tmp_path, min((corpus / "retrained" / "images").glob("*.jpg")))
    assert len(found) == 13

    with closing(Session([request(healthy, reordered)])) as session:
        for subject in session.evaluations[0].cases:
            if expected := subject.subject.predict_one(
                open_picture(tmp_path / "photo.jpg")
            ).detections:
                ids, scores, boxes = found[subject.export.name]
                expected = expected.where(expected.scores >= 0.3)
                assert len(expected)
                assert ids == (expected.classes + 1).tolist()
                np.testing.assert_allclose(scores, expected.scores, atol=1e-3)
                np.testing.assert_allclose(boxes, expected.boxes, atol=1e-3)


@pytest.mark.parametrize("anchors", ["pipeline.config", "metadata"])
def test_the_snippet_for_raw_heads_gives_the_operators_detections(anchors, corpus, tmp_path):
    root, photo = corpus / "retrained", corpus / "retrained/images/img_03.png"
    raw = [root / "healthy/openvino/from_tflite_raw", root / "pipeline.config"]
    if anchors == "metadata":
        raw = [described(corpus / FLOAT, tmp_path / "raw.tflite", RAW)]
    assert inspect(tmp_path, *raw) == (0, [])
    ((ids, scores, boxes),) = run_snippets(tmp_path, photo).values()
    with closing(Session([request(corpus / FLOAT)])) as session:
        expected = session.evaluations[0].cases[0].detect(photo)
    expected = expected.where(expected.scores >= 0.3)
    assert ids == (expected.classes + 1).tolist()
    np.testing.assert_allclose(scores, expected.scores, atol=2e-3)
    np.testing.assert_allclose(boxes, expected.boxes, atol=2e-3)


@pytest.mark.parametrize(
    ("path", "takes", "gives"),
    [
        ("public/models/edgetpu_face", (1, 128, 128, 3), [(1, 896, 16), (1, 896, 1)]),
        ("published/blazeface_vela", (1, 128, 128, 3), [(1, 896, 1), (1, 896, 16)]),
        ("public/models/obsolete_ir", (1, 3, 300, 300), [(1, 1, 100, 7)]),
        ("tf2/healthy/tflite/saved_model", (1, 128, 128, 3), [()] * 4),
    ],
)
def test_a_file_that_cannot_run_still_gets_its_table(path, takes, gives, corpus):
    (file,) = api.inspect(corpus / path).artifacts
    assert [port.shape for port in file.inputs] == [takes]
    assert sorted(port.shape or () for port in file.outputs) == sorted(gives)


def test_a_gzipped_training_graph_is_named(corpus, tmp_path):
    meta = (corpus / "retrained/training/model.ckpt-600.meta").read_bytes()
    (tmp_path / "model.ckpt-600.meta.gz").write_bytes(gzip.compress(meta, 1))
    code, (failure,) = inspect(tmp_path, tmp_path / "model.ckpt-600.meta.gz")
    assert (code, failure["cause"]) == (1, "training-graph")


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


def guesses(snippet):
    return [line for line in snippet.splitlines() if line.startswith("# GUESS")]


def test_printed_code_marks_its_guesses_and_declaring_them_finds_the_face(
    corpus, tmp_path, monkeypatch
):
    model = corpus / "strangers/retinaface_three_heads/FaceDetector.onnx"
    (tmp_path / "model.onnx").symlink_to(model)
    (tmp_path / "photo.jpg").symlink_to(corpus / "public/photos/coco/000000000471.jpg")
    monkeypatch.chdir(tmp_path)
    (file,) = api.inspect(".").artifacts
    settles = [line.partition("Declare ")[2].partition(" in ")[0] for line in guesses(file.snippet)]
    assert settles == ["resize", "channels", "mean and std"]
    assert "declare its anchors" in file.snippet

    (tmp_path / "ssdgate.toml").write_text(
        '[[artifact]]\npath = "model.onnx"\nresize = "stretch"\nchannels = "bgr"\n'
        "mean = [104, 117, 123]\nstd = 1\n"
    )
    (declared,) = api.inspect(".").artifacts
    assert guesses(declared.snippet) == []
    best = []
    for photo in sorted((corpus / "public/photos/coco").glob("*.jpg"))[:12]:
        exec(declared.snippet.replace('"photo.jpg"', repr(str(photo))), scope := {})
        best.append(scope["scores"][..., 1].max())
    assert max(best) > 0.9


def test_printed_code_for_a_documented_model_has_no_guess_and_drops_low_scores(corpus, tmp_path):
    paths = corpus / FLOAT, corpus / "retrained/pipeline.config"
    assert guesses(api.inspect(*paths).artifacts[0].snippet) == []
    assert inspect(tmp_path, *paths) == (0, [])
    photo = corpus / "retrained/images/img_03.png"
    ((_, scores, _),) = run_snippets(tmp_path, photo).values()
    with closing(Session([request(*paths)])) as session:
        every = session.evaluations[0].cases[0].detect(photo).scores
    assert 0 < len(scores) < len(every)
    np.testing.assert_allclose(scores, every[every >= 0.3], atol=1e-3)


def test_published_tfjs_and_ncnn_models_are_named_with_their_weights(corpus):
    for path, format_, words in (
        ("repairs/tfjs_zeroed/model.json", "tfjs", "a TF.js graph model"),
        ("strangers/face_with_ncnn", "ncnn", "an NCNN model"),
    ):
        inspection = api.inspect(corpus / path)
        (file,) = (file for file in inspection.artifacts if file.format == format_)
        (finding,) = (finding for finding in inspection.findings if finding.artifact == file.path)
        assert (inspection.verdict, finding.cause) == ("inconclusive", "cannot-run")
        assert words in finding.message
        (artifact,) = (
            export.model
            for export in open_release(request(corpus / path)).exports
            if export.name == file.path
        )
        assert [f.suffix for f in artifact.file_format.companions(artifact.path)] == [".bin"]


def test_no_other_file_of_the_corpus_is_taken_for_a_model_of_another_runtime(corpus):
    found = {
        path.name
        for path in files_under(corpus)
        if any(backend.recognises(read_head(path), path) for backend in foreign.FORMATS)
    }
    assert found == {"model.json", "faceDetector.param"}


@pytest.mark.parametrize("with_its_graph", [False, True])
def test_a_truncated_checkpoint_index_is_reported(with_its_graph, corpus, tmp_path):
    for file in (corpus / "retrained/healthy").glob("model.ckpt.*"):
        if file.suffix == ".index":
            (index := tmp_path / file.name).write_bytes(file.read_bytes()[:-100])
        elif with_its_graph or file.suffix != ".meta":
            (tmp_path / file.name).symlink_to(file)
    inspection = api.inspect(corpus / FLOAT, tmp_path)
    (finding,) = (finding for finding in inspection.findings if finding.outcome != "pass")
    assert (finding.artifact, finding.outcome) == (index.as_posix(), "inconclusive")
    assert "cut short" in finding.message
    code, (failure,) = inspect(tmp_path, corpus / FLOAT, index)
    assert (code, failure["cause"]) == (1, "corrupt-file")


def test_a_whole_frozen_graph_is_checked_although_opencv_has_a_text_graph_for_it(corpus, tmp_path):
    (tmp_path / "graph.pb").symlink_to(corpus / "retrained/healthy/frozen_inference_graph.pb")
    (tmp_path / "graph.pbtxt").write_text(
        'node { name: "out" op: "DetectionOutput" input: "image_tensor" }'
    )
    assert api.inspect(tmp_path).verdict == "pass"
