"""Parity with the reference: in every anchor's scores and box ahead of NMS, and in detections."""

from ssdgate.base.findings import (
    Check,
    Cost,
    Figure,
    Judgement,
    Outcome,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Recalibrate
from ssdgate.base.tolerances import AMPLE_EVIDENCE, GROSS_DISAGREEMENT, LEAST_EVIDENCE
from ssdgate.base.wording import BRING_IMAGES, is_or_are, plural, worded
from ssdgate.checks.causes import compare_constants, with_causes, with_likely_cause
from ssdgate.checks.rules import NotRunError, Results, paired, rule
from ssdgate.checks.vote import opponents_of_the_reference
from ssdgate.diagnosis.layers import less_rounding
from ssdgate.diagnosis.pair import Pair
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Comparison

RECALIBRATE = Recalibrate("few-images")


@rule(Check.HEADS, paired)
def heads_match(case: Case, pair: Pair) -> Results:
    comparison = pair.comparison
    if pair.as_tensors:
        raise NotRunError("it is compared as tensors")
    if not comparison.anchors_correspond:
        return _not_comparable(case, comparison)
    errors, figure = _errors(comparison)
    symptom = fails(f"Against the reference, it has {errors}.", figure=figure)
    if proven := with_causes(case, Check.HEADS, symptom):
        return proven
    ample = not case.images.generated and comparison.matches.evidence >= AMPLE_EVIDENCE
    judgement = judge_heads(comparison, ample=ample, preprocessing=pair.own.spec.summary)
    if judgement.outcome is Outcome.PASS and (guess := _unconfirmed(pair)):
        message = f"No detection confirms which tensors enter NMS in {guess}."
        return [inconclusive(message, BRING_IMAGES)]
    if not (comparison.agrees or comparison.heads_broken) and compare_constants(case).wrong:
        raise NotRunError("blocked: see its constants check")
    off = judgement.outcome in (Outcome.WARN, Outcome.FAIL)
    return with_likely_cause(case, Check.HEADS, judgement) if off else [judgement]


@rule(Check.EVIDENCE, paired, otherwise="it agrees with the reference")
def reference_is_not_outvoted(case: Case, pair: Pair) -> Results:
    """Report a default reference that most other files contradict, once for all of them."""
    if pair.as_tensors or not pair.disagrees:
        return []
    opponents = opponents_of_the_reference(case)
    if not opponents or case is not opponents[0]:
        raise NotRunError("no majority disagrees with the reference, or another file reports it")
    message = (
        f"It is in doubt as the reference: {' and '.join(s.name for s in opponents)} agree with "
        "each other, and not with it. What is reported of them may be this file's fault instead."
    )
    fix = "Name the file that you know to be right with --reference."
    return [inconclusive(message, fix, about=pair.reference.name)]


def _unconfirmed(pair: Pair) -> str | None:
    for side in (pair.case, pair.reference_case):
        if side.export.detector.head.traced and not side.measured.replayed:
            return side.name
    return None


def judge_heads(comparison: Comparison, *, ample: bool, preprocessing: str) -> Judgement:
    """Judge the errors ahead of NMS. With `ample`, the images can decide a close call."""
    errors, figure = _errors(comparison)
    if comparison.heads_agree:
        how = "" if comparison.has_detections else ", compared as tensors since it has no anchors"
        return passes(f"Its raw outputs agree with the reference's{how}: {errors}.", figure=figure)
    if comparison.heads_broken and comparison.scores_agree:
        message = f"Its scores agree with the reference's, but its boxes do not: {errors}."
        fix = "Export it with the anchor generator and box coder that training used."
        return fails(message, fix, figure=figure)
    if comparison.heads_broken:
        return fails(
            f"It already differs from the reference ahead of NMS: {errors}. "
            f"It was preprocessed as {preprocessing}.",
            "Export it again from the reference's checkpoint, with training's settings.",
            also=worded(RECALIBRATE) if comparison.tolerance.precision.calibrated else "",
            figure=figure,
        )
    if not comparison.heads.has_boxes:
        return inconclusive(
            f"Only scores could be compared, since its raw outputs have no anchors: {errors}.",
            "Check it together with an export that has post-processing, or declare its anchors.",
            figure=figure,
        )
    if comparison.agrees:
        message = (
            "The reference's scores hardly change from image to image, so agreeing with them "
            f"proves nothing: {errors}."
        )
        return inconclusive(message, BRING_IMAGES, figure=figure)
    message = f"Its error ahead of NMS is higher than usual, yet not clearly a fault: {errors}."
    if ample:
        remedy = less_rounding(comparison.tolerance.precision, RECALIBRATE)
        return warns(message, remedy, figure=figure)
    return inconclusive(message, BRING_IMAGES, figure=figure)


def _errors(comparison: Comparison) -> tuple[str, Figure]:
    """Return the errors in words, and the one that is largest relative to its tolerance."""
    heads, tolerance = comparison.heads, comparison.tolerance
    scores, boxes = tolerance.scores.fine, tolerance.boxes.fine
    errors = [("score", heads.score_error, scores)]
    errors += [("box", heads.box_error, boxes)] if heads.has_boxes else []
    # Beside an error that is too large, one that is not would only confuse.
    beyond = [(noun, error, limit) for noun, error, limit in errors if error > limit]
    words = ", ".join(
        f"{noun} error {error:.{2 if error > 0.1 else 4}f}"
        + (f" (tolerance {limit:g} for {tolerance.precision})" if beyond else "")
        for noun, error, limit in beyond or errors
    )
    if heads.box_error * scores > heads.score_error * boxes:
        return words, Figure("box error", heads.box_error, boxes)
    return words, Figure("score error", heads.score_error, scores)


def _not_comparable(case: Case, comparison: Comparison) -> Results:
    if not comparison.other_network:
        raise NotRunError("it cannot be compared ahead of NMS, so detections decide")
    shapes = comparison.head_shapes
    theirs, ours = (f"{plural(a, 'anchor')} and {plural(c, 'class')}" for a, c in shapes)
    fix = "Export both from one checkpoint, with the same anchors, classes and input size."
    symptom = fails(f"It has {ours}, and the reference {theirs}.", fix)
    return with_causes(case, Check.HEADS, symptom) or with_likely_cause(case, Check.HEADS, symptom)


@rule(Check.DETECTIONS, paired)
def detections_match(case: Case, pair: Pair) -> Results:
    if pair.as_tensors:
        raise NotRunError("it is compared as tensors")
    comparison = pair.comparison
    cost, figure = _cost_of(comparison)
    enough = comparison.matches.evidence >= LEAST_EVIDENCE
    differ = enough and not comparison.detections_within_tolerance
    conclusive = differ or (enough and _near(comparison)) or comparison.detections_decide
    symptom = fails("", figure=figure, cost=cost)
    if conclusive and (proven := with_causes(case, Check.DETECTIONS, symptom)):
        return proven
    if not enough:
        # Parity ahead of NMS is enough only if its NMS can be replayed, or is the application's.
        replays = case.measured.replayed > 0 or pair.own.detector.outputs is None
        return [_too_few(comparison, replays)]
    judgement = judge_detections(comparison, generated=case.images.generated)
    failed = judgement.outcome is Outcome.FAIL
    return with_likely_cause(case, Check.DETECTIONS, judgement) if failed else [judgement]


def judge_detections(comparison: Comparison, *, generated: bool) -> Judgement:
    cost, figure = _cost_of(comparison)
    # Quantized models are unsure of generated scenes, and flip detections on them.
    noisy = generated and comparison.tolerance.precision.quantized
    if comparison.detections_within_tolerance:
        if _near(comparison) and not noisy:
            remedy = less_rounding(comparison.tolerance.precision, RECALIBRATE)
            return warns("Its detections are near the tolerance.", remedy, figure=figure, cost=cost)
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
    expected = plural(matches.expected, "confident detection")
    words = (
        f"{matches.missing} of the reference's {expected} {is_or_are(matches.missing)} missing, "
        f"and {matches.extra} {is_or_are(matches.extra)} extra"
    )
    limit = f"tolerance {figure.limit:g} for {tolerance.precision}"
    beyond = figure.measured > tolerance.disagreement.broken
    words += f"; disagreement {figure.measured:.3f} ({limit})." if beyond else "."
    if matches.matched < tolerance.matched and figure.measured <= tolerance.disagreement.broken:
        unmatched = 1 - matches.matched
        figure = Figure("share of detections with no partner", unmatched, 1 - tolerance.matched)
    return Cost(words, matches.expected, matches.missing, matches.extra), figure


def _too_few(comparison: Comparison, replays: bool) -> Judgement:
    evidence, aligned = comparison.matches.evidence, comparison.anchors_correspond
    few = f"{plural(evidence, 'confident detection')} {is_or_are(evidence)} too few"
    if aligned and replays:
        raise NotRunError(f"{few}, so the comparison ahead of NMS decides")
    what = "NMS cannot be replayed" if aligned else "raw outputs cannot be compared"
    message = f"Its {what}, and {few} to judge it by; it takes {LEAST_EVIDENCE}."
    figure = Figure("confident detections", evidence, LEAST_EVIDENCE)
    return inconclusive(message, BRING_IMAGES, figure=figure)
