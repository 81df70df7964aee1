"""Parity ahead of NMS, where every anchor is evidence, detected or not."""

from ssdgate.base.findings import (
    Check,
    Figure,
    Judgement,
    Outcome,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Recalibrate
from ssdgate.base.tolerances import AMPLE_EVIDENCE
from ssdgate.base.wording import BRING_IMAGES, worded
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
    if proven := with_causes(
        case, Check.HEADS, fails(f"Against the reference, it has {errors}.", figure=figure)
    ):
        return proven
    ample = not case.images.generated and comparison.matches.evidence >= AMPLE_EVIDENCE
    judgement = judge_heads(comparison, ample=ample, preprocessing=pair.own.spec.summary)
    if judgement.outcome is Outcome.PASS and (guess := _unconfirmed(pair)):
        message = f"The heads of {guess} were traced, and it gave no detection to confirm them by."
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
        raise NotRunError("it does not lead a majority against the reference")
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
    """With `ample`, the user's images give enough detections to decide a close call."""
    errors, figure = _errors(comparison)
    if comparison.heads_agree:
        how = "" if comparison.has_detections else ", compared as tensors for want of anchors"
        return passes(f"Its heads agree with the reference's{how}: {errors}.", figure=figure)
    if comparison.heads_broken and comparison.scores_agree:
        message = f"Its scores agree with the reference's, but its boxes do not: {errors}."
        fix = "Export it with the anchor generator and box coder that training used."
        return fails(message, fix, figure=figure)
    if comparison.heads_broken:
        return fails(
            f"It already differs from the reference ahead of NMS: {errors}. It was fed {preprocessing}.",
            "Export it again from the reference's checkpoint, with training's settings.",
            also=worded(RECALIBRATE) if comparison.tolerance.precision.calibrated else "",
            figure=figure,
        )
    if not comparison.heads.has_boxes:
        return inconclusive(
            f"Only scores could be compared, since nothing gives the raw heads' anchors: {errors}.",
            "Check it together with an export that has post-processing, or declare its anchors.",
            figure=figure,
        )
    if comparison.agrees:
        message = (
            "The reference's scores hardly change from image to image, so agreeing with them "
            f"proves nothing: {errors}."
        )
        return inconclusive(message, BRING_IMAGES, figure=figure)
    message = (
        f"Its heads are off by more than most healthy exports, yet not clearly broken: {errors}."
    )
    if ample:
        return warns(
            message, less_rounding(comparison.tolerance.precision, RECALIBRATE), figure=figure
        )
    return inconclusive(message, BRING_IMAGES, figure=figure)


def _errors(comparison: Comparison) -> tuple[str, Figure]:
    """In words, and the one that stands worse against its tolerance."""
    heads, tolerance = comparison.heads, comparison.tolerance
    scores, boxes = tolerance.scores.fine, tolerance.boxes.fine
    errors = [
        ("score", heads.score_error, scores),
        *[("box", heads.box_error, boxes)] * heads.has_boxes,
    ]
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
        raise NotRunError("its heads cannot be set beside the reference's, so detections decide")
    theirs, ours = ("{} anchors and {} classes".format(*s) for s in comparison.head_shapes)
    fix = "Export both from one checkpoint, with the same anchors, classes and input size."
    symptom = fails(f"It has {ours}, and the reference {theirs}.", fix)
    return with_causes(case, Check.HEADS, symptom) or with_likely_cause(case, Check.HEADS, symptom)
