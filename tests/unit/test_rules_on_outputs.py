"""Each rule on the values of outputs fails on its own fault, and on no other."""

import numpy as np
import pytest

from ssdgate.checks import contract, settings, validity
from ssdgate.checks.answers import NotRun
from ssdgate.detection.types import Nms
from support.records import ANCHORS, SIZE, alone, beside_a_sound_one, said


def first_is(value):
    def spoil(array):
        array = np.array(array, float)
        array.flat[0] = value
        return array

    return spoil


FAULTS = {
    validity.head_scores_lie_in_0_1: {"scores": first_is(-0.005)},
    validity.head_boxes_are_finite: {
        "scores": lambda scores: scores * (np.arange(16) > 0)[:, None],
        "encodings": first_is(np.nan),
    },
    validity.count_fits_the_slots: {"listed_count": first_is(9)},
    validity.scores_lie_in_0_1: {"listed_scores": first_is(5e35)},
    validity.corners_are_ordered: {"listed_boxes": first_is(2)},
    validity.classes_are_whole_and_in_range: {"listed_classes": first_is(0.5)},
}
IN_PIXELS = {"listed_boxes": lambda boxes: boxes * (SIZE * 2)}


@pytest.mark.parametrize("broken", FAULTS, ids=lambda rule: rule.__name__)
def test_a_fault_breaks_its_rule_alone(broken):
    subject = alone(FAULTS[broken])
    (finding,) = broken(subject)
    assert (finding.outcome, finding.measured, finding.limit) == ("fail", 8, 0)
    for other in FAULTS.keys() - {broken}:
        answer = other(subject)
        assert isinstance(answer, NotRun) or said(answer) == [("pass", None)]


def test_sound_outputs_pass_every_rule():
    rules = [
        *FAULTS,
        validity.rows_past_the_count_are_empty,
        settings.detections_are_nms_of_its_candidates,
    ]
    assert [said(rule(alone())) for rule in rules] == [[("pass", None)]] * len(rules)


def test_values_behind_an_invalid_count_are_not_passed():
    subject = alone(FAULTS[validity.count_fits_the_slots])
    assert validity.scores_lie_in_0_1(subject) == NotRun("blocked: its count is invalid")


@pytest.mark.parametrize(("reads_count", "outcome"), [(True, "warn"), (False, "fail")])
def test_garbage_past_the_count(reads_count, outcome):
    garbage = {"listed_scores": lambda scores: np.where(scores, scores, 5e35)}
    nms = Nms(max_detections=8, score_threshold=0.3)
    subject = alone(garbage, nms=nms, declared={"reads_count": reads_count})
    assert said(validity.rows_past_the_count_are_empty(subject)) == [(outcome, "unwritten-slots")]


def test_padding_under_the_threshold_fails_and_blocks_the_replay():
    subject = alone({"listed_count": first_is(8)}, nms=Nms(max_detections=8, score_threshold=0.3))
    assert said(settings.no_score_is_under_its_threshold(subject)) == [("fail", "unexplained")]
    assert isinstance(settings.detections_are_nms_of_its_candidates(subject), NotRun)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"listed_boxes": lambda boxes: boxes * 0.8}, "unexplained"),
        ({"listed_boxes": lambda boxes: boxes[..., [1, 0, 3, 2]]}, "box-order"),
    ],
)
def test_detections_that_are_not_its_heads_fail(faults, cause):
    assert said(settings.detections_are_nms_of_its_candidates(alone(faults))) == [("fail", cause)]


@pytest.mark.parametrize("faults", [IN_PIXELS, {"anchors": ANCHORS * (SIZE * 2)}])
def test_pixels_are_read_as_pixels(faults):
    subject = beside_a_sound_one(faults)
    comparison = subject.measured.comparison
    assert subject.subject.box_units.value == "pixels"
    assert (comparison.heads_agree, subject.measured.replayed_wrong) == (True, 0)
    assert comparison.matches.disagreement == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("faults", "changes", "outcome"),
    [
        (IN_PIXELS, {"by_operator": False}, "warn"),
        (IN_PIXELS, {}, "inconclusive"),
        (IN_PIXELS, {"declared": {"box_units": "pixels"}}, "pass"),
        (IN_PIXELS, {"declared": {"box_units": "shares"}}, "fail"),
        (IN_PIXELS, {"declared": {"box_units": "normalized"}}, "fail"),
        ({}, {"declared": {"box_units": "normalized"}}, "pass"),
        ({}, {"declared": {"box_units": "pixels"}}, "fail"),
    ],
)
def test_units_are_held_against_the_declaration(faults, changes, outcome):
    (finding,) = contract.boxes_are_read_in_their_units(beside_a_sound_one(faults, **changes))
    assert (finding.outcome, finding.cause) == (outcome, None if outcome == "pass" else "box-units")


def test_boxes_that_a_wrong_coder_blew_up_are_still_shares():
    assert alone(scales=(1.0, 1.0, 0.2, 0.2)).subject.box_units.value == "shares"
