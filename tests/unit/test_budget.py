"""The default limit on mAP and `--max-map-drop`, on detections that are written out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ssdgate.base.tolerances import Precision
from ssdgate.checks import accuracy, budget
from ssdgate.checks.answers import NotRun
from ssdgate.detection.types import Detections
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.request import Request
from ssdgate.release.settings import AccuracyLimits
from ssdgate.sidefiles.annotations import Annotated, Truth
from ssdgate.sidefiles.labels import LabelMap
from support.records import export, release, said, survey

NAMES = {1: "cat", 2: "dog", 3: "cow"}
BOXES = np.array([[10, 10 + 30 * n, 30, 30 + 30 * n] for n in range(3)])
EXACT = Detections(BOXES / 100, np.full(3, 0.9), np.arange(3))
# An IoU of 0.82, which is a miss at three of COCO's ten thresholds.
LOOSE = replace(EXACT, boxes=EXACT.boxes + np.array([0, 0.02, 0, 0.02]))
NO_COW = EXACT.where(slice(2))


def pair(found, *, points=None, annotated=True, precision=Precision.INT8, allowed=EXACT, **limits):
    """Return an export that finds `found` on each image in turn, beside an exact reference."""
    names = [str(n) for n in range(len(found))]
    truths = tuple(Truth(c, (x, y, 20, 20), 400) for c, (y, x, *_) in enumerate(BOXES.tolist(), 1))
    truth = GroundTruth({n: Annotated((n,), (100, 100), truths) for n in names}, NAMES, len(names))
    declared = {"channels": "rgb", "std": 1}
    given = release(
        export("reference", declared=declared),
        export(declared=declared, precision=precision),
        request=Request(paths=(Path(),), max_map_drop=points),
        settings={"accuracy": AccuracyLimits(**limits)},
        truth=truth if annotated else None,
        label_maps={"labels": LabelMap(NAMES, is_list=False)},
    )
    reference, case = survey(given, {}, {}).cases

    def by_image(listed):
        return {name: ((100, 100), each) for name, each in zip(names, listed, strict=False)}

    reference.measured = replace(reference.measured, found=by_image([EXACT] * len(names)))
    allowed = by_image([allowed] * len(names))
    case.measured = replace(case.measured, found=by_image(found), allowed=allowed)
    return case


@pytest.mark.parametrize(
    ("found", "options", "outcome", "measure"),
    [
        (EXACT, {}, "pass", "mAP"),
        (LOOSE, {}, "pass", "mAP at IoU 0.5"),
        (NO_COW, {}, "fail", "mAP at IoU 0.5"),
        (LOOSE, {"quantized_share": 0.93}, "fail", "mAP"),
        (LOOSE, {"quantized_share": 0.93, "points": 50}, "fail", "mAP"),
        (LOOSE, {"precision": Precision.FLOAT16}, "fail", "mAP"),
    ],
)
def test_looser_boxes_pass_only_in_8_bits_and_by_default(found, options, outcome, measure):
    (finding,) = accuracy.map_is_near_the_references(pair([found] * 20, **options))
    assert (finding.outcome, finding.measure) == (outcome, measure)


def test_a_budget_replaces_the_default_share():
    case = pair([NO_COW] * 20, points=40)
    assert isinstance(accuracy.map_is_near_the_references(case), NotRun)
    assert said(budget.map_drop_is_within_the_budget(case)) == [("pass", None)]


@pytest.mark.parametrize("annotated", [True, False])
@pytest.mark.parametrize(
    ("found", "points", "outcome", "words"),
    [
        ([EXACT] * 20, 0, "pass", "loses 0.0 ± 0.0"),
        ([LOOSE] * 20, 31, "pass", "loses 30.0 ± 0.0"),
        ([LOOSE] * 20, 29, "fail", "loses 30.0 ± 0.0"),
        ([EXACT] * 19, 2, "inconclusive", "too few to tell"),
        # One image loses 1.7 points, and other images might have lost more or none.
        ([EXACT] * 19 + [NO_COW], 2, "inconclusive", "too few to tell"),
        ([EXACT] * 19 + [NO_COW], 1, "inconclusive", "too few to tell"),
    ],
)
def test_a_drop_is_judged_with_its_margin(found, points, outcome, words, annotated):
    (finding,) = budget.map_drop_is_within_the_budget(
        pair(found, points=points, annotated=annotated)
    )
    assert (finding.outcome, words in finding.message) == (outcome, True)
    assert finding.limit == pytest.approx(1 - points / 100)
    assert ("confident detections are the labels" in finding.message) is not annotated


def test_the_budget_counts_what_the_exports_own_nms_loses():
    case = pair([NO_COW] * 20, points=2, allowed=NO_COW)
    assert said(budget.map_drop_is_within_the_budget(case)) == [("fail", "accuracy-drop")]


def test_a_budget_is_no_pass_with_no_other_model_or_no_images():
    request = Request(paths=(Path(),), max_map_drop=2)
    lone = survey(release(export(), request=request), {})
    bare = survey(release(export("reference"), export(), request=request, images={}), {}, {})
    for case in (lone.cases[0], bare.cases[1]):
        assert said(budget.map_drop_is_within_the_budget(case)) == [("inconclusive", None)]
