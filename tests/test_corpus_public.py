"""Published models."""

import json
from contextlib import closing

import numpy as np
import pytest

from ssdgate.detection.matching import MatchTally
from ssdgate.detection.types import Detections
from ssdgate.images.files import open_picture
from ssdgate.survey.session import Session
from support.running import causes, check_all, findings, request

COCO = "coco_ssd_mobilenet_v1_quant"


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

    return check_all(
        {
            "bgr": declaring(pair[1], "channels = 'bgr'"),
            "0..1 in the reference": declaring(pair[0], "std = 255"),
            "0..1": declaring(pair[1], "std = 255"),
            "class shift": declaring(pair[1], "class_base = 1"),
            "letterbox": declaring(pair[1], "resize = 'letterbox'"),
            "coco": request(models / "coco_ssd_mobilenet_v1_float", models / COCO, images=photos),
            "zoo": request(models / "face-detection-retail-0004"),
            "tf2": request(models / "fpnlite_tf2_retrained"),
            "edgetpu": request(models / "edgetpu_face"),
            "obsolete": request(models / "obsolete_ir"),
        }
    )


@pytest.mark.parametrize("pair", ["coco", "zoo"])
def test_published_quantized_files_agree_with_their_originals(pair, reports):
    assert reports[pair].verdict == "pass"
    assert len(findings(reports[pair], "pass", check="heads")) == 2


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
    contract = reports["zoo"].artifacts[0].contract
    assert (contract["channels"].value, contract["normalization"].value) == ("bgr", "0..255")


def test_tf2_output_order_is_read_and_its_odd_calibration_noted(reports):
    assert findings(reports["tf2"], "pass", check="postprocess")
    assert "input-range" in causes(reports["tf2"], "warn")


@pytest.mark.parametrize(
    ("name", "cause"), [("edgetpu", "cannot-run"), ("obsolete", "version-skew")]
)
def test_what_cannot_run_here_is_inconclusive(name, cause, reports):
    assert reports[name].verdict == "inconclusive"
    assert causes(reports[name], "inconclusive") == {cause}


def test_detections_read_from_the_quantized_file_are_the_published_ones(corpus):
    public = corpus / "public"
    expected = json.loads((public / "expected.json").read_text())[COCO]
    tally = MatchTally()
    with closing(Session([request(public / "models" / COCO / "no_metadata.tflite")])) as session:
        runner = session.surveys[0].observed[0].runner
        for photo in sorted((public / "photos" / "coco").glob("*.jpg")):
            listed = expected[photo.name]
            boxes, scores, classes = ([d[key] for d in listed] for key in ("box", "score", "cls"))
            published = Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(classes))
            tally.add(published, runner.read(open_picture(photo)).detections)
    assert tally.expected == 136
    # Another resize kernel alone leaves 0.92 matched and a disagreement of 0.25 at the worst.
    assert tally.matched >= 0.92
    assert tally.disagreement <= 0.25
