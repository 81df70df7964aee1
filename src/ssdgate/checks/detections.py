"""Parity in what the user sees."""

from ssdgate.base.findings import Check, Cost, Figure, Judgement, fails, inconclusive, passes, warns
from ssdgate.base.tolerances import AMPLE_EVIDENCE, GROSS_DISAGREEMENT, LEAST_EVIDENCE
from ssdgate.base.wording import BRING_IMAGES
from ssdgate.checks.causes import failures, with_causes, with_likely_cause
from ssdgate.checks.heads import RECALIBRATE
from ssdgate.checks.rules import NotRunError, Results, paired, rule
from ssdgate.diagnosis.layers import less_rounding
from ssdgate.diagnosis.pair import Pair
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Comparison


@rule(Check.DETECTIONS, paired)
def detections_match(case: Case, pair: Pair) -> Results:
    if pair.as_tensors:
        raise NotRunError("it is compared as tensors")
    comparison = pair.comparison
    cost, figure = _cost_of(comparison)
    enough = comparison.matches.evidence >= LEAST_EVIDENCE
    differ = enough and not comparison.detections_within_tolerance
    conclusive = differ or (enough and _near(comparison)) or comparison.detections_decide
    if conclusive and (
        proven := with_causes(case, Check.DETECTIONS, fails("", figure=figure, cost=cost))
    ):
        return proven
    if not enough:
        # Heads stand for detections only if its NMS replays, or is the application's.
        replays = case.measured.replayed > 0 or pair.own.detector.outputs is None
        return [_too_few(comparison, replays)]
    judgement = judge_detections(comparison, generated=case.images.generated)
    return (
        with_likely_cause(case, Check.DETECTIONS, judgement)
        if failures([judgement])
        else [judgement]
    )


def judge_detections(comparison: Comparison, *, generated: bool) -> Judgement:
    cost, figure = _cost_of(comparison)
    # Quantized models are unsure of generated scenes, and flip detections on them.
    noisy = generated and comparison.tolerance.precision.quantized
    if comparison.detections_within_tolerance:
        if _near(comparison) and not noisy:
            message = "Its detections are near the tolerance."
            return warns(
                message,
                less_rounding(comparison.tolerance.precision, RECALIBRATE),
                figure=figure,
                cost=cost,
            )
        return passes("Its detections agree.", figure=figure, cost=cost)
    ample = comparison.matches.evidence >= AMPLE_EVIDENCE
    gross = comparison.matches.disagreement > GROSS_DISAGREEMENT
    if comparison.heads_broken:
        return fails("Its detections differ.", figure=figure, cost=cost)
    if (ample and gross) if noisy else (ample or gross):
        fix = "Export it again from the reference's checkpoint."
        return fails("Its detections differ.", fix, figure=figure, cost=cost)
    judge = warns if comparison.heads_agree else inconclusive
    message = "Its detections differ, on too little evidence."
    return judge(message, BRING_IMAGES, figure=figure, cost=cost)


def _near(comparison: Comparison) -> bool:
    return comparison.matches.disagreement > comparison.tolerance.disagreement.fine


def _cost_of(comparison: Comparison) -> tuple[Cost, Figure]:
    matches, tolerance = comparison.matches, comparison.tolerance
    figure = Figure("disagreement", matches.disagreement, tolerance.disagreement.broken)
    words = (
        f"{matches.missing} of the reference's {matches.expected} confident detections are "
        f"missing, and {matches.extra} are extra"
    )
    limit = f"tolerance {figure.limit:g} for {tolerance.precision}"
    beyond = figure.measured > tolerance.disagreement.broken
    words += f"; disagreement {figure.measured:.3f} ({limit})." if beyond else "."
    if matches.matched < tolerance.matched and figure.measured <= tolerance.disagreement.broken:
        figure = Figure(
            "share of detections with no partner", 1 - matches.matched, 1 - tolerance.matched
        )
    return Cost(words, matches.expected, matches.missing, matches.extra), figure


def _too_few(comparison: Comparison, replays: bool) -> Judgement:
    evidence, aligned = comparison.matches.evidence, comparison.anchors_correspond
    if aligned and replays:
        raise NotRunError(f"{evidence} confident detections are too few, so heads decide")
    message = (
        f"Its {'NMS cannot be replayed' if aligned else 'heads cannot be compared'}, and "
        f"{evidence} confident detections are too few to judge it by; it takes {LEAST_EVIDENCE}."
    )
    figure = Figure("confident detections", evidence, LEAST_EVIDENCE)
    return inconclusive(message, BRING_IMAGES, figure=figure)
