"""Attaches diagnosed causes to failures, so that one mistake has one cause in every check."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ssdgate.base.findings import Cause, Check, Judgement, Outcome
from ssdgate.checks.answers import LayerErrors
from ssdgate.checks.rules import Results, if_paired
from ssdgate.diagnosis.constants import other_decoding, other_filters
from ssdgate.diagnosis.diagnose import Mistakes, diagnose, diagnose_alone, diagnose_layers
from ssdgate.diagnosis.layers import LayerError
from ssdgate.evaluation.case import Case, once


@once
def _mistakes(case: Case) -> Mistakes:
    pair = if_paired(case)
    return diagnose(pair) if pair and not pair.as_tensors else Mistakes((), ())


def has_proven_mistakes(case: Case, cause: Cause | None = None) -> bool:
    """Return whether a mistake was proved ahead of NMS, which the heads check reports."""
    return any(cause in (None, mistake.cause) for mistake in _mistakes(case).ahead_of_nms)


@dataclass(frozen=True)
class Constants:
    filters: Judgement | None = None
    decoding: Sequence[Judgement] = ()

    @property
    def wrong(self) -> list[Judgement]:
        return failures(filter(None, (self.filters, *self.decoding)))


@once
def compare_constants(case: Case) -> Constants:
    """Compare weights and anchors with the reference's, unless another mistake is proved."""
    pair = if_paired(case)
    aligned = pair and (pair.comparison.anchors_correspond or pair.as_tensors)
    if not (pair and aligned) or has_proven_mistakes(case):
        return Constants()
    return Constants(other_filters(pair), other_decoding(pair))


@once
def _layer_diagnosis(case: Case) -> tuple[list[Judgement], list[LayerError]]:
    pair = if_paired(case)
    return diagnose_layers(pair) if pair and pair.disagrees else ([], [])


def with_causes(case: Case, check: Check, symptom: Judgement) -> list[Judgement]:
    """Return the symptom once per proven mistake. Only the first check to fail has the proof."""
    mistakes, comparison = _mistakes(case), case.measured.comparison
    if comparison is None:
        return []
    early = Check.DETECTIONS if comparison.detections_decide else Check.HEADS
    late = Check.HEADS if comparison.other_network else Check.DETECTIONS
    after_nms = () if check is Check.HEADS else mistakes.after_nms
    found = [_with_cause(symptom, m, check is late) for m in after_nms]
    return found + [_with_cause(symptom, m, check is early) for m in mistakes.ahead_of_nms]


def with_own_causes(case: Case, symptom: Judgement, *, evidence: bool = True) -> list[Judgement]:
    return [_with_cause(symptom, mistake, evidence) for mistake in diagnose_alone(case)]


def with_likely_cause(case: Case, check: Check, symptom: Judgement) -> Results:
    """Yield a symptom that no proven mistake explains, with what constants or layers show."""
    if wrong := compare_constants(case).wrong:  # the constants check gives the proof
        yield from (_with_cause(symptom, constant, False) for constant in wrong)
        return
    (inside, errors), comparison = _layer_diagnosis(case), case.measured.comparison
    judgement = replace(symptom, cause=Cause.UNEXPLAINED)
    for found in inside:
        first = check is Check.HEADS or bool(comparison and comparison.detections_decide)
        found = found if found.fix else replace(found, fix=symptom.fix, also=symptom.also)
        judgement = replace(_with_cause(symptom, found, first), outcome=symptom.outcome)
    unnamed = judgement.outcome is not Outcome.FAIL and judgement.cause is Cause.UNEXPLAINED
    yield replace(judgement, cause=None) if unnamed else judgement
    if errors:
        yield LayerErrors({layer.name: layer.error for layer in errors})


def failures(judgements: Iterable[Judgement]) -> list[Judgement]:
    return [judgement for judgement in judgements if judgement.outcome is Outcome.FAIL]


def _with_cause(symptom: Judgement, mistake: Judgement, evidence: bool) -> Judgement:
    """Give a symptom its cause. With `evidence`, the proof of that cause comes first."""
    if not evidence:
        return replace(mistake, message=symptom.message, figure=symptom.figure, cost=symptom.cost)
    message = f"{mistake.message} {symptom.message}".strip()
    figure = mistake.figure or symptom.figure
    return replace(mistake, message=message, figure=figure, cost=symptom.cost)
