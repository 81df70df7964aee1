"""Published models."""

import json
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

from ssdgate.detection.matching import MatchTally
from ssdgate.detection.types import Detections
from ssdgate.evaluation.session import Session
from ssdgate.images.files import open_picture
from ssdgate.release.opening import open_release
from support.editing import copy_twice
from support.running import causes, check_all, findings, inspect, request

pytestmark = pytest.mark.slow

COCO = "coco_ssd_mobilenet_v1_quant"
# The verdict of `check`, the exit code of `inspect`, and the causes named. One model alone is
# inconclusive, but for the one that was calibrated on 0..1.
MODELS = {
    "aizoo_face_mask": ("pass", 0, set()),
    "aizoo_face_mask_int8": ("inconclusive", 0, set()),
    "blazeface_short": ("inconclusive", 0, set()),
    "coco_ssd_mobilenet_v1_float": ("inconclusive", 0, set()),
    COCO: ("pass", 0, set()),
    "edgetpu_face": ("inconclusive", 3, {"cannot-run"}),
    "face-detection-retail-0004": ("pass", 0, set()),
    "fpnlite_tf2_retrained": ("fail", 0, {"input-range"}),
    "obsolete_ir": ("inconclusive", 3, {"version-skew"}),
    "oid_ssd_mobilenet_v2_fp16": ("inconclusive", 0, set()),
    "person-detection-retail-0013": ("inconclusive", 0, set()),
    "pets_tf1_retrained": ("inconclusive", 0, set()),
    "st_fpnlite_coco_int8": ("inconclusive", 0, {"quantization-loss"}),
    "traffic_automl": ("inconclusive", 0, set()),
    "ultraface_slim": ("inconclusive", 0, set()),
}


@pytest.fixture(scope="module")
def reports(corpus, tmp_path_factory):
    models, photos = corpus / "public" / "models", corpus / "public" / "photos" / "coco"
    pair = (
        models / "coco_ssd_mobilenet_v1_float" / "detect_float.tflite",
        models / COCO / "no_metadata.tflite",
    )

    def declaring(model, line):
        config = tmp_path_factory.mktemp("declared") / "ssdgate.toml"
        config.write_text(f"[[artifact]]\npath = '{model}'\n{line}")
        return request(*pair, images=photos, config=config)

    def twice(folder):
        model = open_release(request(folder)).exports[0].model.path
        copies = copy_twice(model, tmp_path_factory.mktemp("copies"))
        return request(copies, images=photos / "000000000471.jpg")

    return check_all(
        {
            "bgr": declaring(pair[1], "channels = 'bgr'"),
            "0..1 in the reference": declaring(pair[0], "std = 255"),
            "0..1": declaring(pair[1], "std = 255"),
            "class shift": declaring(pair[1], "class_base = 1"),
            "letterbox": declaring(pair[1], "resize = 'letterbox'"),
            "coco": request(models / "coco_ssd_mobilenet_v1_float", models / COCO, images=photos),
            "az with its twin": request(
                models / "aizoo_face_mask", models / "aizoo_face_mask_int8", images=photos
            ),
            "unrelated": request(
                models / COCO, models / "pets_tf1_retrained", models / "blazeface_short"
            ),
            **{name: request(models / name, fuzz=3) for name in MODELS},
            **{f"{name} twice": twice(models / name) for name in MODELS},
        }
    )


def overflows_on_this_cpu(folder):
    """Return whether ONNX Runtime's 8-bit kernels miscompute this file, as they do without VNNI."""
    (path,), outputs = folder.glob("*.onnx"), []
    levels = onnxruntime.GraphOptimizationLevel
    for level in (levels.ORT_ENABLE_ALL, levels.ORT_DISABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        session = onnxruntime.InferenceSession(path, options)
        (port,) = session.get_inputs()
        shape = [side if isinstance(side, int) else 1 for side in port.shape]
        image = np.random.RandomState(0).randint(0, 256, shape, np.uint8)
        outputs.append(session.run(None, {port.name: image}))
    return max(np.abs(a - b).mean() / np.abs(b).mean() for a, b in zip(*outputs, strict=True)) > 0.1


def test_the_table_lists_every_model(corpus):
    assert {folder.name for folder in (corpus / "public" / "models").iterdir()} == {*MODELS}


@pytest.mark.parametrize("name", MODELS)
def test_no_sound_model_fails(name, corpus, reports, tmp_path):
    verdict, code, named = MODELS[name]
    report = reports[name]
    if name == "st_fpnlite_coco_int8" and "runtime-kernels" in causes(report):
        assert overflows_on_this_cpu(corpus / "public/models" / name)
        verdict, named = "fail", {*named, "runtime-kernels"}
    assert (report.verdict, {finding.cause for finding in report.findings} - {None}) == (
        verdict,
        named,
    )
    assert inspect(tmp_path, corpus / "public" / "models" / name) == (code, [])


@pytest.mark.parametrize("pair", ["coco", "face-detection-retail-0004", "az with its twin"])
def test_published_quantized_files_agree_with_their_originals(pair, reports):
    assert reports[pair].verdict == "pass"
    assert len(findings(reports[pair], "pass", check="heads")) == 2


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_neither_fails_a_model_nor_passes_it(name, reports):
    report = reports[f"{name} twice"]
    assert report.verdict == ("fail" if MODELS[name][0] == "fail" else "inconclusive")
    assert not findings(report, "pass", check="heads")


def test_unrelated_models_get_one_message(reports):
    (finding,) = findings(reports["unrelated"], "warn")
    assert "unrelated models" in finding.message
    assert len(findings(reports["unrelated"], "inconclusive")) == 2  # the first is a pair


def test_reports_name_the_classes(reports):
    assert reports[COCO].labels[5] == "bus"
    assert reports["pets_tf1_retrained"].labels[0] == "Abyssinian"
    assert reports["oid_ssd_mobilenet_v2_fp16"].labels[0] == "Bicycle"


@pytest.mark.parametrize("photo", ["exif6.jpg", "grey16.png", "cmyk.jpg"])
def test_odd_photo_yields_the_bus(photo, corpus):
    public = corpus / "public"
    with closing(Session([request(public / "models" / COCO / "with_metadata.tflite")])) as session:
        survey = session.evaluations[0]
        picture = open_picture(public / "photos" / "odd" / f"derived_bus_{photo}")
        found = survey.cases[0].subject.predict_one(picture).detections
    assert survey.class_names()[found.classes[0]] == "bus"  # the names are its metadata's
    assert found.scores[0] > 0.6


@pytest.mark.parametrize(
    ("case", "cause", "culprit"),
    [
        ("bgr", "channel-order", "no_metadata"),
        ("0..1", "normalization", "no_metadata"),
        ("class shift", "class-offset", "no_metadata"),
        ("letterbox", "resize-mode", "no_metadata"),
        ("0..1 in the reference", "normalization", "detect_float"),
    ],
)
def test_wrong_declaration_is_named_and_blamed_on_its_file(case, cause, culprit, reports):
    assert causes(reports[case]) == {cause}
    assert findings(reports[case], "fail") == findings(reports[case], "fail", artifact=culprit)


def test_zoo_models_are_fed_bgr_pixels(reports):
    contract = reports["face-detection-retail-0004"].artifacts[0].contract
    assert (contract["channels"].value, contract["normalization"].value) == ("bgr", "0..255")


def test_tf2_output_order_is_read_and_its_calibration_fails(reports):
    assert findings(reports["fpnlite_tf2_retrained"], "pass", check="postprocess")
    assert causes(reports["fpnlite_tf2_retrained"]) == {"input-range"}


def test_detections_read_from_the_quantized_file_are_the_published_ones(corpus):
    public = corpus / "public"
    expected = json.loads((public / "expected.json").read_text())[COCO]
    tally = MatchTally()
    with closing(Session([request(public / "models" / COCO / "no_metadata.tflite")])) as session:
        runner = session.evaluations[0].cases[0].subject
        for photo in sorted((public / "photos" / "coco").glob("*.jpg")):
            listed = expected[photo.name]
            boxes, scores, classes = ([d[key] for d in listed] for key in ("box", "score", "cls"))
            published = Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes))
            tally = tally.plus(published, runner.predict_one(open_picture(photo)).detections)
    assert tally.expected == 136
    # Another resize kernel alone leaves 0.92 matched and a disagreement of 0.25 at the worst.
    assert tally.matched >= 0.92
    assert tally.disagreement <= 0.25
