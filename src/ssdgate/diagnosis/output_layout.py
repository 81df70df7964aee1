"""Outputs in another order, with x for y or with shifted classes, proved by reading them so."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from ssdgate.base.findings import Cause, Judgement, ModelError, fails
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.pair import Pair, compare
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.comparison import Comparison
from ssdgate.release.spec import OutputLayout
from ssdgate.subjects.model import ModelSubject, tolerance_between
from ssdgate.subjects.prediction import Prediction

_CLASS_FIX = (
    "Leave the background out of num_classes, and count classes from 1 in a TensorFlow graph. "
    "If the numbering is intended, declare class_base."
)
_BOX_FIX = "Export boxes as ymin, xmin, ymax, xmax. If x is meant to be first, declare box_order."


@once
def misread(case: Case) -> list[Judgement]:
    """For a file whose detections are invalid, or are not those of its own heads."""
    subject, measured = case.subject, case.measured
    if not (
        subject and subject.detector.outputs and (measured.violations or measured.replayed_wrong)
    ):
        return []
    usual = subject.spec.layout
    with contextlib.suppress(ModelError):
        if not _fits(case, subject, usual):
            for other in _alternatives(subject):
                if proof := _fits(case, subject, other):
                    return list(_explain(usual, other, proof))
    return []


def _alternatives(subject: ModelSubject) -> Iterator[OutputLayout]:
    usual, outputs = subject.spec.layout, subject.detector.outputs
    assert outputs
    changes = product((0, -1, 1), (False, True), (False, "classes" in outputs.tensors))
    for shift, flip, swap in sorted({*changes}, key=lambda c: (sum(map(abs, c)), c))[1:]:
        yield OutputLayout(usual.class_base + shift, usual.x_first != flip, swap)


def _fits(case: Case, subject: ModelSubject, layout: OutputLayout) -> str | None:
    predictions = [subject.reread(prediction, layout) for prediction in case.measured.sample]
    if any(prediction.violations for prediction in predictions):
        return None
    if replays := [prediction.replay for prediction in predictions if prediction.replay]:
        total = sum(replay.total for replay in replays)
        exact = total >= LEAST_EVIDENCE and not any(replay.wrong for replay in replays)
        return f"all {total} detections are those of its own heads" if exact else None
    reference = case.evaluation.reference
    if not (reference and reference.valid and reference.subject) or reference is case:
        return None
    tolerance = tolerance_between(reference.subject, subject)
    return _agreement(compare(tolerance, reference.measured.sample, predictions))


def _agreement(comparison: Comparison | None) -> str | None:
    if comparison is None or not comparison.detections_within_tolerance:
        return None
    matches = comparison.matches
    proof = f"its {matches.found} confident detections agree with the reference's"
    return proof if matches.evidence >= LEAST_EVIDENCE else None


def _explain(usual: OutputLayout, better: OutputLayout, proof: str) -> Iterator[Judgement]:
    if better.class_base != usual.class_base:
        evidence = f"Its classes count from {better.class_base}, not {usual.class_base}"
        yield _proved(Cause.CLASS_OFFSET, evidence, proof, _CLASS_FIX)
    if better.x_first != usual.x_first:
        evidence = f"Its boxes have {'x' if better.x_first else 'y'} first"
        yield _proved(Cause.BOX_ORDER, evidence, proof, _BOX_FIX)
    if better.swapped:
        evidence = "Its classes and its scores bear each other's names"
        fix = "Export it with detection_classes and detection_scores on the right tensors."
        yield _proved(Cause.OUTPUT_ORDER, evidence, proof, fix)


def _proved(cause: Cause, evidence: str, proof: str, fix: str) -> Judgement:
    return fails(f"{evidence}: read that way, {proof}.", fix, cause)


def _shifted(by: int) -> Callable[[Detections], Detections]:
    def shift(found: Detections) -> Detections:
        return replace(found, classes=found.classes - by).where(found.classes >= by)

    return shift


_CHANGES = (
    (Cause.CLASS_OFFSET, "Its class ids are one too high", _CLASS_FIX, _shifted(1)),
    (Cause.CLASS_OFFSET, "Its class ids are one too low", _CLASS_FIX, _shifted(-1)),
    (
        Cause.BOX_ORDER,
        "Its boxes have x and y swapped",
        _BOX_FIX,
        lambda found: replace(found, boxes=swap_axes(found.boxes)),
    ),
)


def other_layout(pair: Pair) -> list[Judgement]:
    """For valid detections that differ from the reference's, where heads cannot say why."""
    if pair.comparison.detections_within_tolerance:
        return []
    if _agreement(pair.compare()):
        return []
    for cause, evidence, fix, change in _CHANGES:
        changed = [_changed(own, change) for own in pair.sample(pair.own)]
        if proof := _agreement(pair.compare({pair.own: changed})):
            return [_proved(cause, evidence, proof, fix)]
    return []


def _changed(prediction: Prediction, change: Callable[[Detections], Detections]) -> Prediction:
    if prediction.final is None or prediction.detections is None:
        return prediction
    return Prediction(
        replace(prediction.final, detections=change(prediction.detections)), None, prediction.nms
    )
