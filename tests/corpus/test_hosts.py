"""`--target` for host libraries, against the libraries themselves where they install."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from ssdgate import api
from ssdgate.detection.boxes import clip, iou
from ssdgate.evaluation.session import Session
from support.describing import CASES, FLOAT, LABELS, TF2, UINT8, described
from support.editing import edited_tflite
from support.hosts import python_with, run_in
from support.running import causes, findings, request

HOSTS = ("task-library", "mediapipe")
EDGE_TPU = "public/models/edgetpu_face/face-detector-quantized_edgetpu.tflite"


def outcome(model, host):
    (finding,) = findings(api.inspect(model, targets=[host]), check="target")
    assert finding.cause == (None if finding.outcome == "pass" else "host-mismatch")
    return finding.outcome


@pytest.fixture(scope="module")
def models(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("described")
    return {
        case: described(corpus / source, folder / f"{number}.tflite", changes)
        for number, (case, (source, changes, *_)) in enumerate(CASES.items())
    }


@pytest.mark.parametrize("host", HOSTS)
def test_each_kind_of_metadata(host, models):
    def usable(case):
        source, changes, *_ = CASES[case]
        per_class_nms = host == "mediapipe" and source == FLOAT and not changes.get("raw")
        return "warn" if per_class_nms or case == "too few in another locale" else "pass"

    expected = {
        case: usable(case) if row[2 + HOSTS.index(host)] else "fail" for case, row in CASES.items()
    }
    assert {case: outcome(model, host) for case, model in models.items()} == expected


@pytest.mark.slow
@pytest.mark.parametrize("host", HOSTS)
def test_the_library_rightly_reads_what_passes_and_nothing_else(host, models, corpus):
    python = python_with(host)
    images = corpus / "retrained/images/img_03.png", corpus / "tf2/images/test_005.jpg"
    with closing(Session([request(corpus / FLOAT), request(corpus / TF2)])) as session:
        found = [s.cases[0].detect(i) for s, i in zip(session.evaluations, images, strict=True)]

    def reads_rightly(case):
        image, own = images[CASES[case][0] == TF2], found[CASES[case][0] == TF2]
        run = run_in(host, models[case], image, threshold=0.5, python=python)
        rows = json.loads(run.stdout)[0] if run.returncode == 0 else []
        return bool(rows) and all(
            any(
                LABELS[label] == name and abs(score - expected) < 0.15 and overlap > 0.7
                for label, expected, overlap in zip(
                    own.classes, own.scores, iou(clip(own.boxes), clip(np.array(box))), strict=True
                )
            )
            for name, _, score, *box in rows
        )

    with ThreadPoolExecutor(2) as threads:
        read = dict(zip(CASES, threads.map(reads_rightly, CASES), strict=True))
    assert read == {case: outcome(model, host) != "fail" for case, model in models.items()}


@pytest.mark.parametrize(
    ("model", "pycoral", "frigate"),
    [
        (UINT8, "pass", "warn"),  # of 300x300, which Frigate's config must say
        (TF2, "pass", "fail"),
        (EDGE_TPU, "fail", "fail"),  # it returns raw heads
        (FLOAT, "fail", "fail"),
        ("retrained/healthy/tflite/model_int8.tflite", "fail", "fail"),
        ("tf2/healthy/tflite/model_int8.tflite", "fail", "fail"),
        ("retrained/faulty/garbage_past_num_detections/model.tflite", "fail", "warn"),
        (
            "public/models/st_fpnlite_coco_int8/ssd_mobilenet_v2_fpnlite_10_256_int8.tflite",
            "fail",
            "fail",
        ),
        ("retrained/healthy/frozen_inference_graph.pb", "fail", "fail"),
    ],
)
def test_libraries_that_read_by_position(model, pycoral, frigate, corpus):
    assert [outcome(corpus / model, host) for host in ("pycoral", "frigate")] == [pycoral, frigate]


def test_a_compiled_file_is_judged_by_its_post_processing(corpus, tmp_path):
    """The compiler leaves its own operator in place of the network, and that one after it."""
    with edited_tflite(
        corpus / "retrained/healthy/tflite/model_int8.tflite", tmp_path / "m"
    ) as file:
        file.model.operatorCodes[file.first_conv.opcodeIndex].customCode = "edgetpu-custom-op"
    assert [outcome(tmp_path, host) for host in ("pycoral", "frigate")] == ["fail", "warn"]


@pytest.mark.parametrize(("order", "expected"), [([2, 0, 3, 1], "pass"), ([0, 2, 1, 3], "fail")])
def test_pycoral_knows_two_orders_without_a_signature(order, expected, corpus, tmp_path):
    with edited_tflite(corpus / UINT8, tmp_path / "model.tflite") as file:
        file.main.outputs = file.main.outputs[order]
    assert outcome(tmp_path, "pycoral") == expected


def test_metadata_that_contradicts_the_calibration_is_named(corpus, tmp_path):
    """Hosts scale only a float input, so only that one is harmed."""
    with edited_tflite(corpus / UINT8, tmp_path / "float input") as file:
        file.main.tensors[file.main.inputs[0]].type = 0
        file.main.tensors[file.main.inputs[0]].quantization = None
    for source, expected in ((corpus / UINT8, "warn"), (tmp_path / "float input", "fail")):
        model = described(source, tmp_path / "model.tflite", {"mean": 0, "std": 255})
        assert causes(api.inspect(model), expected) == {"metadata-mismatch"}
        assert "metadata-mismatch" in causes(api.check(model, fuzz=0), expected)
