"""Parity rules, and the diagnoses that need no second run, on small arrays."""

import numpy as np
import pytest

from ssdgate.base import remedies
from ssdgate.base.tolerances import Precision
from ssdgate.checks import heads, parts, settings
from ssdgate.checks.answers import NotRun
from ssdgate.checks.latency import judge_time
from ssdgate.checks.rules import paired
from ssdgate.detection.types import Nms
from ssdgate.diagnosis import decoding
from ssdgate.evaluation.costs import DetectionChange, Setting
from ssdgate.evaluation.timing import Estimate
from support.records import ANCHORS, SCALES, beside_a_sound_one, export, release, said, survey


def test_an_exact_export_passes_with_its_figures():
    subject = beside_a_sound_one()
    (ahead,), (listed,) = heads.heads_match(subject), heads.detections_match(subject)
    assert (ahead.outcome, ahead.measured, ahead.limit) == ("pass", pytest.approx(0), 0.002)
    assert (listed.outcome, listed.measure, listed.limit) == ("pass", "disagreement", 0.05)


def test_the_reference_is_not_compared_with_itself():
    reference = beside_a_sound_one().reference
    assert heads.heads_match(reference) == NotRun("it is the reference")


@pytest.mark.parametrize(
    ("precision", "factor", "ample", "outcome"),
    [
        ("float32", 0.999, True, "pass"),
        ("float32", 0.99, True, "fail"),
        ("float16", 0.99, True, "pass"),
        ("8-bit", 0.9, True, "pass"),
        ("8-bit", 0.8, True, "warn"),
        ("8-bit", 0.8, False, "inconclusive"),
        ("8-bit", 0.6, False, "fail"),
    ],
)
def test_score_error_is_held_to_its_precision(precision, factor, ample, outcome):
    faults = {"scores": lambda scores: scores * factor}
    comparison = beside_a_sound_one(faults, precision=Precision(precision)).measured.comparison
    judgement = heads.judge_heads(comparison, ample=ample, preprocessing="RGB")
    assert (judgement.outcome, judgement.figure.measure) == (outcome, "score error")
    assert judgement.figure.measured == pytest.approx(1 - factor, abs=0.015)


def test_lost_detections_fail():
    faults = {"scores": lambda scores: scores * (np.arange(16) < 8)[:, None]}
    judgement = heads.judge_detections(
        beside_a_sound_one(faults).measured.comparison, generated=False
    )
    assert judgement.outcome == "fail"
    assert judgement.figure.measured > judgement.figure.limit


@pytest.mark.parametrize(
    ("faults", "changes", "cause", "remedy"),
    [
        ({}, {"scales": (10.0, 10.0, 4.0, 5.0)}, "box-coder", remedies.SetBoxScales(SCALES)),
        (
            {"anchors": ANCHORS * (1, 1, 1.2, 1.2)},
            {},
            "anchors",
            remedies.UseAnchorsOf("reference"),
        ),
        ({"encodings": lambda offsets: offsets[:, [1, 0, 3, 2]]}, {}, "box-order", None),
    ],
)
def test_wrong_boxes_get_their_cause_and_remedy(faults, changes, cause, remedy):
    (finding,) = heads.heads_match(beside_a_sound_one(faults, **changes))
    assert (finding.outcome, finding.cause, finding.remedy) == ("fail", cause, remedy)
    assert (finding.measure, finding.measured > finding.limit) == ("box error", True)


@pytest.mark.parametrize(
    ("diagnosis", "faults", "changes", "cause"),
    [
        (decoding.wrong_converter, lambda s: 1 / (1 + np.exp(-s)), {}, "score-converter"),
        (decoding.wrong_converter, np.sqrt, {"converter": "softmax"}, "score-converter"),
        (decoding.wrong_converter, np.sqrt, {}, None),
        (
            decoding.shifted_classes,
            lambda s: np.pad(s, [(0, 0), (1, 0)])[:, :-1],
            {},
            "class-offset",
        ),
        (decoding.shifted_classes, np.sqrt, {}, None),
        (decoding.wrong_coder, np.sqrt, {}, None),
    ],
)
def test_a_diagnosis_speaks_of_its_own_mistake_only(diagnosis, faults, changes, cause):
    found = diagnosis(paired(beside_a_sound_one({"scores": faults}, **changes)))
    assert [judgement.cause for judgement in found] == ([cause] if cause else [])


@pytest.mark.parametrize(
    ("setting", "nms", "cause", "remedy"),
    [
        (Setting.CAP, Nms(max_detections=2), "detection-cap", remedies.SetNms("cap", 8)),
        (
            Setting.THRESHOLD,
            Nms(max_detections=8, score_threshold=0.9),
            "score-threshold",
            remedies.SetNms("score_threshold", 0.0),
        ),
    ],
)
def test_a_costly_setting_fails_its_own_rule_only(setting, nms, cause, remedy):
    subject = beside_a_sound_one(nms=nms)
    (finding,) = settings.costs_few_detections(subject, setting)
    assert (finding.outcome, finding.cause, finding.remedy) == ("fail", cause, remedy)
    assert finding.measured > finding.limit == 0.1
    for other in {*Setting} - {setting}:
        assert said(settings.costs_few_detections(subject, other)) == [("pass", None)]


@pytest.mark.parametrize(
    ("setting", "ours", "lost", "generated", "outcome"),
    [
        (Setting.CLASS_BLIND, Nms(per_class=False), 50, False, "warn"),
        (Setting.CLIPPING, Nms(clip_first=True), 50, False, "warn"),
        (Setting.IOU, Nms(iou=0.3), 0, False, "warn"),
        (Setting.IOU, Nms(iou=0.3), 10, False, "warn"),
        (Setting.IOU, Nms(iou=0.3), 11, False, "fail"),
        (Setting.IOU, Nms(iou=0.3), 11, True, "inconclusive"),
    ],
)
def test_cost_of_a_setting(setting, ours, lost, generated, outcome):
    judgement = settings.judge_cost(
        setting, DetectionChange(100, lost), ours, Nms(), generated=generated
    )
    assert (judgement.outcome, judgement.cause) == (outcome, "nms-mode")


@pytest.mark.parametrize(
    ("median", "outcome"), [(9, "pass"), (10.5, "inconclusive"), (11.5, "fail")]
)
def test_a_time_within_the_noise_of_its_budget_decides_nothing(median, outcome):
    assert judge_time(Estimate(median, 1), 10) == outcome


FAINT_CLASS = np.array([1, 1, 1e-3])
TWO_MAPS = np.concatenate([ANCHORS[:12], ANCHORS[:4] + np.array([0, 0, 0.04, 0.04])])


def beside(reference_faults, faults, **changes):
    made = release(export("reference"), export(**changes))
    return survey(made, reference_faults, faults).cases[1]


def test_a_float_class_that_no_image_shows_is_still_compared():
    subject = beside({"scores": lambda s: s * FAINT_CLASS}, {"scores": lambda s: s * (1, 1, 0)})
    assert said(heads.heads_match(subject)) == [("pass", None)]
    (finding,) = parts.each_class_agrees(subject)
    assert (finding.outcome, "class 3" in finding.message) == ("fail", True)


def test_a_feature_map_that_no_image_shows_is_still_compared():
    def last_map(factor):
        factors = np.where(np.arange(16) < 12, 1, factor)[:, None]
        return {"anchors": TWO_MAPS, "scores": lambda scores: scores * factors}

    (finding,) = parts.each_feature_map_agrees(beside(last_map(1e-3), last_map(0)))
    assert (finding.outcome, "feature map 2 of 2" in finding.message) == ("fail", True)


def test_a_quantized_class_that_nothing_shows_warns():
    faint = {"scores": lambda scores: scores * FAINT_CLASS}
    (finding,) = parts.each_class_agrees(beside(faint, faint, precision=Precision.INT8))
    assert (finding.outcome, "hardly exercise class 3," in finding.message) == ("warn", True)


@pytest.mark.parametrize(
    ("faults", "expected"),
    [({}, ("fail", "box-coder")), ({"encodings": lambda e: e * (1, 1, 1, 0.8)}, ("pass", None))],
    ids=["alone", "made up for in the weights"],
)
def test_another_box_scale_within_the_8_bit_tolerance(faults, expected):
    subject = beside({}, faults, scales=(10.0, 10.0, 5.0, 4.0), precision=Precision.INT8)
    assert subject.measured.comparison.heads_agree
    assert said(parts.decoding_is_the_references(subject)) == [expected]


def test_a_coder_is_not_blamed_once_the_boxes_agree():
    experiment = paired(beside_a_sound_one({"encodings": np.negative}))
    experiment.corrected[experiment.own] = experiment.own.spec
    experiment.samples[experiment.own] = experiment.samples[experiment.reference]
    assert decoding.wrong_coder(experiment) == []
