"""The TFLite rows of corpus/hosts: what `fix` and `export` write, in the real host libraries."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ssdgate import api
from ssdgate.base import remedies
from ssdgate.formats.tflite import model as tflite_model
from ssdgate.formats.tflite.libraries import TASK_LIBRARY_OPERATORS
from ssdgate.release.request import Target
from ssdgate.repair.planner import is_fixable
from support.describing import FLOAT, LABELS, described
from support.editing import edited_tflite
from support.hosts import detected_by, interpreted, python_with, run_in
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import check_all, findings, request
from tools.write_task_library_operators import measure

IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
FAST_NMS = "retrained/healthy/tflite/model_float.tflite"


@pytest.fixture(scope="module")
def photo(corpus):
    return corpus / "retrained/images/img_00.jpg"


@pytest.fixture(scope="module")
def done(corpus, tmp_path_factory):
    """Run every repair once. Maps each case to its report and its output folder."""
    folder, hosts = tmp_path_factory.mktemp("hosts"), corpus / "hosts"

    def given(*paths, target=None, images="retrained", **options):
        platforms = (Target(target),) if target else ()
        return request(*paths, images=corpus / images / "images", targets=platforms, **options)

    fast = shutil.copyfile(corpus / FAST_NMS, folder / "fast.tflite")
    asked = {
        "by channel": given(hosts / "fix_writes_per_channel", target="mediapipe"),
        "box index": given(hosts / "fix_drops_score_units/model.tflite", target="task-library"),
        "threshold": given(hosts / "score_threshold_in_metadata", reference=corpus / FAST_NMS),
        "order": given(corpus / "repairs/tf2_order", images="tf2"),
        "fast NMS": given(fast, reference=corpus / FLOAT, target="mediapipe"),
    }
    jobs = {name: fixing(one, folder / "out" / name) for name, one in asked.items()}
    source = given(corpus / FLOAT, corpus / "retrained/label_map.pbtxt", target="mediapipe")
    jobs["export"] = exporting(source, folder / "out/export", "tflite-uint8")
    jobs["export by channel"] = exporting(
        asked["by channel"], folder / "out/export by channel", "tflite-float"
    )
    return {name: (report, folder / "out" / name) for name, report in run_all(jobs).items()}


def on_target(model, target):
    (finding,) = findings(api.inspect(model, targets=[target]), check="target")
    return finding


@pytest.mark.slow
@pytest.mark.parametrize("case", ["by channel", "export by channel"])
def test_a_scaling_for_each_channel_moves_into_the_network(case, done, corpus, photo):
    report, folder = done[case]
    assert (report.verdict, trouble(report)) == ("pass", [])
    assert "rescale" in actions(report)
    (model,) = folder.glob("*.tflite")
    before, _ = interpreted(corpus / "hosts/fix_writes_per_channel/model.tflite", photo, **IMAGENET)
    after, _ = interpreted(model, photo, mean=0, std=1)
    assert after[2][0, :5] == pytest.approx(before[2][0, :5], abs=1e-3)
    (name, _, score, *box), *_ = detected_by("mediapipe", model, photo)
    assert name == LABELS[int(before[1][0, 0])]
    assert [score, *box] == pytest.approx([before[2][0, 0], *before[0][0, 0]], abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("host", ["task-library", "mediapipe"])
def test_a_repair_of_the_box_index_changes_only_the_boxes(host, done, corpus, photo):
    report, folder = done["box index"]
    assert [change.description for change in report.changes] == [
        "Its metadata now has the bounding box index [1, 0, 3, 2]."
    ]
    before = detected_by(host, corpus / "hosts/fix_drops_score_units/model.tflite", photo)
    after = detected_by(host, folder / "model.tflite", photo)
    assert [row[:3] for row in after] == [row[:3] for row in before]
    assert after[0][3:] == pytest.approx([before[0][3 + n] for n in (1, 0, 3, 2)], abs=0.01)
    assert after[0][1] == after[0][0].upper()
    if host == "task-library":
        assert [row[2] for row in after] == pytest.approx([0.60], abs=0.01)


@pytest.mark.slow
def test_a_threshold_in_the_metadata_is_lowered(done, corpus, photo):
    report, folder = done["threshold"]
    assert (report.verdict, [c.cause for c in report.changes]) == ("pass", ["score-threshold"])
    broken = corpus / "hosts/score_threshold_in_metadata/model.tflite"
    assert detected_by("task-library", broken, photo) == []
    (name, _, score, *_), *_ = detected_by("task-library", folder / "model.tflite", photo)
    assert ("ball" in name, score) == (True, pytest.approx(0.80, abs=0.02))


@pytest.mark.slow
def test_a_threshold_in_the_metadata_is_judged_like_the_operators(corpus, tmp_path):
    plain, images = corpus / FLOAT, corpus / "retrained/images"
    high, usual, calibrated = (
        described(plain, tmp_path / f"{n}.tflite", changes)
        for n, changes in enumerate(
            [{"threshold": 0.9}, {"threshold": 0.4}, {"threshold": 0.9, "calibrated": True}]
        )
    )
    asked = {
        "beside a reference": request(high, reference=plain),
        "as the reference": request(plain, reference=high),
        "alone": request(high),
        "usual, and alone": request(usual),
        "calibrated": request(calibrated),
    }
    reports = check_all({name: replace(one, images=images) for name, one in asked.items()})
    said = {
        name: [f for f in report.findings if f.cause == "score-threshold"]
        for name, report in reports.items()
    }
    assert {name: [f.outcome for f in found] for name, found in said.items()} == {
        "beside a reference": ["fail"],
        "as the reference": ["fail"],
        "alone": ["warn"],
        "usual, and alone": [],
        "calibrated": ["warn"],
    }
    (finding,) = said["as the reference"]
    assert (finding.artifact, finding.measured > 0.1) == (str(high), True)
    assert finding.remedy == remedies.WriteMetadata(score_threshold=pytest.approx(0, abs=1e-6))


@pytest.mark.slow
def test_outputs_are_put_in_the_order_that_the_application_reads(done, corpus):
    (report, folder), given = done["order"], corpus / "repairs/tf2_order"
    assert (report.unrepaired, actions(report)) == ((), {"order-outputs"})
    assert is_fixable(check_all({"": request(given)})[""])
    photo = corpus / "tf2/images/test_005.jpg"
    (scores, boxes, count, classes), named = interpreted(given / "detect.tflite", photo)
    outputs, named_now = interpreted(folder / "detect.tflite", photo)
    assert (scores.max() > 0.5, len(named)) == (True, 4)
    np.testing.assert_equal(outputs, [boxes, classes, scores, count])
    np.testing.assert_equal(named_now, named)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["export", "fast NMS"])
def test_a_file_for_mediapipe_gets_no_per_class_nms(case, done):
    report, folder = done[case]
    assert (report.verdict, trouble(report)) == ("pass", [])
    assert not [finding for finding in report.findings if finding.cause == "unwritten-slots"]
    (model,) = folder.glob("*.tflite")
    assert not tflite_model.read(model).nms.per_class
    assert "crash" not in on_target(model, "mediapipe").message


@pytest.mark.slow
def test_old_mediapipe_crashes_on_per_class_nms_but_not_on_an_export(done, corpus):
    python = python_with("MediaPipe 0.10.18 or older", "SSDGATE_OLD_MEDIAPIPE_PYTHON")
    photos = sorted((corpus / "retrained/images").iterdir())
    warned, exported = (
        run_in("mediapipe", folder / "model_uint8.tflite", *photos, python=python)
        for folder in (corpus / "hosts/mediapipe_duplicate_boxes", done["export"][1])
    )
    assert (warned.returncode < 0, exported.returncode) == (True, 0)
    assert sum(map(bool, json.loads(exported.stdout))) == len(photos)


def test_per_class_nms_warns_of_old_mediapipe(corpus):
    finding = on_target(corpus / "hosts/mediapipe_duplicate_boxes", "mediapipe")
    assert (finding.outcome, finding.cause) == ("warn", "host-mismatch")
    assert "0.10.21 or later" in finding.fix


def test_an_operator_version_that_the_task_library_lacks(corpus):
    model = corpus / "hosts/task_library_op_version/model.tflite"
    finding = on_target(model, "task-library")
    assert (finding.outcome, finding.cause) == ("fail", "host-mismatch")
    assert finding.message.endswith("lacks CONV_2D version 8.")


@pytest.mark.slow
def test_the_table_of_operators_is_the_task_librarys(corpus, photo):
    assert measure(python_with("task-library")) == json.loads(TASK_LIBRARY_OPERATORS.read_text())
    run = run_in("task-library", corpus / "hosts/task_library_op_version/model.tflite", photo)
    assert "'CONV_2D' version '8'" in run.stderr


def test_an_operator_that_the_edge_tpu_lacks(corpus):
    finding = on_target(corpus / "hosts/edgetpu_hard_swish", "edgetpu")
    assert (finding.outcome, finding.cause) == ("warn", "not-edgetpu-ready")
    assert "(1 HARD_SWISH)" in finding.message
    assert "46 of its 47 convolutions" in finding.message


@pytest.mark.parametrize("shape", [[1, 150, 75, 2, 8], [4, 75, 75, 8]])
def test_a_batch_of_one_is_not_advised_where_it_is_one(shape, corpus, tmp_path):
    with edited_tflite(corpus / "retrained/healthy/tflite/model_uint8.tflite", tmp_path / "m") as f:
        tensor = f.main.tensors[f.main.operators[1].outputs[0]]
        tensor.shape, tensor.shapeSignature = shape, None
    finding = on_target(tmp_path, "edgetpu")
    assert (finding.outcome, str(tuple(shape)) in finding.message) == ("fail", True)
    assert ("batch" in finding.fix, "[1, height, width, channels]" in finding.fix) == (False, True)


def test_a_file_for_another_accelerator_is_not_for_the_edge_tpu(corpus):
    (model,) = (corpus / "published/blazeface_vela").glob("*.tflite")
    finding = on_target(model, "edgetpu")
    assert (finding.outcome, finding.message) == ("fail", "It is compiled for an Ethos-U.")
