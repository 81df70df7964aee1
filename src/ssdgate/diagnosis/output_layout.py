"""Finds swapped outputs, swapped x and y, and shifted classes, by reading the outputs that way."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ssdgate.base.findings import Cause, Judgement, ModelError, fails
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Detections
from ssdgate.diagnosis.experiments import BOX_ORDER, CLASS_BASE, OUTPUT_ORDER, Experiment, search
from ssdgate.diagnosis.pair import Pair, compare
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.comparison import Comparison
from ssdgate.graph.io_spec import IOSpec
from ssdgate.subjects.model import tolerance_between
from ssdgate.subjects.prediction import Prediction

_FIXES = {
    Cause.CLASS_OFFSET: "Leave the background out of num_classes, and count classes from 1 in a "
    "TensorFlow graph. If the numbering is intended, declare class_base.",
    Cause.BOX_ORDER: "Export boxes as ymin, xmin, ymax, xmax. If x is meant to be first, declare "
    "box_order.",
    Cause.OUTPUT_ORDER: "Export it with detection_classes and detection_scores on the right "
    "tensors.",
}


@once
def misread(case: Case) -> list[Judgement]:
    """Diagnose a file whose detections are invalid, or do not follow from its own candidates."""
    subject, measured = case.subject, case.measured
    if not ((measured.violations or measured.replayed_wrong) and subject.detector.outputs):
        return []
    experiments = [BOX_ORDER, CLASS_BASE]
    if "classes" in subject.detector.outputs.tensors:
        experiments.insert(0, OUTPUT_ORDER.among(("boxes", "scores", "classes")))
    with contextlib.suppress(ModelError):
        if not _proof_by_rereading(case, subject.spec):
            return _explain(subject.spec, experiments, partial(_proof_by_rereading, case))
    return []


def other_layout(pair: Pair) -> list[Judgement]:
    """Diagnose valid detections that differ from the reference's for no reason ahead of NMS."""
    if pair.comparison.detections_within_tolerance or _agreement(pair.compare()):
        return []
    usual = pair.own.spec

    def proof(spec: IOSpec) -> str | None:
        changed = [_relabelled(own, usual, spec) for own in pair.samples[pair.own]]
        return _agreement(pair.compare({pair.own: changed}))

    return _explain(usual, [CLASS_BASE, BOX_ORDER], proof)


def _explain(
    usual: IOSpec, experiments: Sequence[Experiment], proof: Callable[[IOSpec], str | None]
) -> list[Judgement]:
    if not (trial := search(usual, experiments, lambda s: 0 if proof(s) else math.inf, enough=0)):
        return []
    better, proved = trial.setup, proof(trial.setup)
    evidence = {
        Cause.CLASS_OFFSET: f"Its classes count from {better.class_base.value}, "
        f"not {usual.class_base.value}",
        Cause.BOX_ORDER: f"Its boxes have {better.box_order.value[0]} first",
        Cause.OUTPUT_ORDER: "Its classes and its scores have each other's names",
    }
    return [
        fails(f"{words}: read that way, {proved}.", _FIXES[cause], cause)
        for cause, words in evidence.items()
        if cause in trial.causes
    ]


def _proof_by_rereading(case: Case, spec: IOSpec) -> str | None:
    predictions = [case.subject.reread(prediction, spec) for prediction in case.measured.sample]
    if any(prediction.violations for prediction in predictions):
        return None
    if replays := [prediction.replay for prediction in predictions if prediction.replay]:
        total = sum(replay.total for replay in replays)
        exact = total >= LEAST_EVIDENCE and not any(replay.wrong for replay in replays)
        return f"all {total} detections follow from its own scores and boxes" if exact else None
    reference = case.reference
    if not (reference and reference.valid) or reference is case:
        return None
    tolerance = tolerance_between(reference.subject, case.subject)
    return _agreement(compare(tolerance, reference.measured.sample, predictions))


def _agreement(comparison: Comparison | None) -> str | None:
    if comparison is None or not comparison.detections_within_tolerance:
        return None
    matches = comparison.matches
    proof = f"its {matches.found} confident detections agree with the reference's"
    return proof if matches.evidence >= LEAST_EVIDENCE else None


def _relabelled(prediction: Prediction, usual: IOSpec, spec: IOSpec) -> Prediction:
    """Return the detections as `spec` reads them. Those of a class below its first are dropped."""
    if prediction.final is None or (found := prediction.detections) is None:
        return prediction
    classes = found.classes + usual.class_base.value - spec.class_base.value
    boxes = found.boxes if spec.x_first == usual.x_first else swap_axes(found.boxes)
    found = Detections(boxes, found.scores, classes).where(classes >= 0)
    return Prediction(replace(prediction.final, detections=found), None, prediction.nms)
