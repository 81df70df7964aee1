"""`check` suggests `fix` only where a repair applies."""

import pytest

from ssdgate.base import remedies as r
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.repair.planner import calls_for_repair, is_fixable, why_unrepairable
from ssdgate.report.model import ArtifactEntry, Images, Report

STALE = Check.HEADS, Cause.WEIGHTS_DIFFER, r.UseWeightsOf("a")


@pytest.mark.parametrize(
    ("reference", "about", "said", "expected"),
    [
        ("frozen_graph", "b", STALE, True),
        ("frozen_graph", "a", STALE, False),
        ("openvino", "b", STALE, False),
        ("onnx", "b", (Check.HEADS, Cause.INPUT_RANGE, r.Recalibrate("wrong-range")), True),
        (
            "tflite",
            "b",
            (Check.HEADS, Cause.CHANNEL_ORDER, r.ChangeApplication(channels="rgb")),
            False,
        ),
        ("tflite", "b", (Check.BASELINE, Cause.INPUT_TYPE, None), False),
        (
            "tflite",
            "b",
            (Check.TARGET, Cause.VERSION_SKEW, r.UpgradeRuntime("tflite", "2.3")),
            False,
        ),
        ("tflite", "labels", (Check.SIDE_FILES, Cause.LABEL_MAP, r.NumberLabelsFromOne()), True),
        ("tflite", "labels", (Check.SIDE_FILES, Cause.LABEL_MAP, None), False),
    ],
)
def test_which_failures_are_fixable(reference, about, said, expected):
    check, cause, remedy = said
    report = Report(
        verdict="fail",
        images=Images(1, False),
        artifacts=(
            ArtifactEntry(
                path="a", format=reference, sha256="", role="reference", precision="float32"
            ),
            ArtifactEntry(path="b", format="tflite", sha256="", role="export", precision="8-bit"),
        ),
        findings=(Finding(check, about, Outcome.FAIL, "", cause, remedy=remedy),),
    )
    assert is_fixable(report) == expected


@pytest.mark.parametrize(("name", "reordered"), [("a.tflite", True), ("a.onnx", False)])
def test_only_a_tflite_file_is_reordered_for_its_application(name, reordered):
    remedy = r.ChangeApplication(outputs=("scores", "boxes"))
    finding = Finding(Check.CONTRACT, name, Outcome.FAIL, "", Cause.OUTPUT_ORDER, remedy=remedy)
    assert (why_unrepairable(finding) is None) == reordered


@pytest.mark.parametrize(("lost", "repaired"), [(0.0, False), (0.2, True)])
def test_a_threshold_in_the_metadata_is_lowered_only_if_it_loses_detections(lost, repaired):
    remedy = r.WriteMetadata(score_threshold=0.0)
    finding = Finding(Check.POSTPROCESS, "a", Outcome.WARN, "", measured=lost, remedy=remedy)
    assert calls_for_repair(finding) == repaired
