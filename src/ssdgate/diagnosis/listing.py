"""Outputs in another order, with x for y or with shifted classes, proved by reading them so."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from ssdgate.base.findings import ArtifactError, Cause, Judgement, fails
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.experiment import Experiment, compare
from ssdgate.release.contract import OutputLayout
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, tolerance_between
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.tolerance import LEAST_EVIDENCE

_CLASS_FIX = (
    "Leave the background out of num_classes, and count classes from 1 in a TensorFlow graph. "
    "If the numbering is intended, declare class_base."
)
_BOX_FIX = "Export boxes as ymin, xmin, ymax, xmax. If x is meant to be first, declare box_order."


@once
def misread(subject: Subject) -> list[Judgement]:
    """For a file whose detections are invalid, or are not those of its own heads."""
    runner, measured = subject.runner, subject.measured
    if not (runner and runner.detector.outputs and (measured.breaches or measured.replayed_wrong)):
        return []
    usual = runner.contract.layout
    with contextlib.suppress(ArtifactError):
        if not _fits(subject, runner, usual):
            for other in _alternatives(runner):
                if proof := _fits(subject, runner, other):
                    return list(_explain(usual, other, proof))
    return []


def _alternatives(runner: Runner) -> Iterator[OutputLayout]:
    usual, outputs = runner.contract.layout, runner.detector.outputs
    assert outputs
    changes = product((0, -1, 1), (False, True), (False, "classes" in outputs.tensors))
    for shift, flip, swap in sorted({*changes}, key=lambda c: (sum(map(abs, c)), c))[1:]:
        yield OutputLayout(usual.class_base + shift, usual.x_first != flip, swap)


def _fits(subject: Subject, runner: Runner, layout: OutputLayout) -> str | None:
    readings = [runner.reread(reading, layout) for reading in subject.measured.sample]
    if any(reading.violations for reading in readings):
        return None
    if replays := [reading.replay for reading in readings if reading.replay]:
        total = sum(replay.total for replay in replays)
        exact = total >= LEAST_EVIDENCE and not any(replay.wrong for replay in replays)
        return f"all {total} detections are those of its own heads" if exact else None
    reference = subject.survey.reference
    if not (reference and reference.sound and reference.runner) or reference is subject:
        return None
    tolerance = tolerance_between(reference.runner, runner)
    return _agreement(compare(tolerance, reference.measured.sample, readings))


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


def other_layout(experiment: Experiment) -> list[Judgement]:
    """For valid detections that differ from the reference's, where heads cannot say why."""
    if experiment.comparison.detections_within_tolerance:
        return []
    if _agreement(experiment.compare()):
        return []
    for cause, evidence, fix, change in _CHANGES:
        changed = [_changed(own, change) for own in experiment.sample(experiment.own)]
        if proof := _agreement(experiment.compare({experiment.own: changed})):
            return [_proved(cause, evidence, proof, fix)]
    return []


def _changed(reading: Reading, change: Callable[[Detections], Detections]) -> Reading:
    if reading.listed is None or reading.detections is None:
        return reading
    return Reading(
        replace(reading.listed, detections=change(reading.detections)), None, reading.nms
    )
