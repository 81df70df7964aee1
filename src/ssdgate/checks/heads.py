"""Parity ahead of NMS, where every anchor is evidence, detected or not."""

from ssdgate.checks.guesses import blame_the_guess
from ssdgate.checks.preconditions import BRING_IMAGES, RECALIBRATE, Pair, paired
from ssdgate.findings import Answer, Cause, Check, Finding, NotRun, Outcome
from ssdgate.survey.survey import Subject
from ssdgate.survey.tolerance import AMPLE_EVIDENCE


def heads_agree(subject: Subject) -> Answer:
    if isinstance(pair := paired(subject), NotRun):
        return pair
    comparison = pair.comparison
    if not comparison.anchors_correspond:
        return _not_comparable(subject, pair)
    heads, limits = comparison.heads, comparison.tolerance
    errors = (
        f"score error {heads.score_error:.4f} (limit {limits.scores.fine:g} for {limits.precision})"
    )
    if heads.has_boxes:
        errors += f", box error {heads.box_error:.4f} (limit {limits.boxes.fine:g})"

    def finding(outcome: Outcome, message: str, fix: str | None = None) -> Answer:
        cause = Cause.UNEXPLAINED if outcome is Outcome.FAIL else None
        return [Finding(Check.HEADS, subject.name, outcome, message, cause, fix)]

    if comparison.heads_agree:
        how = "" if comparison.has_detections else ", compared as tensors for want of anchors"
        return finding(Outcome.PASS, f"Its heads agree with the reference's{how}: {errors}.")
    if doubt := blame_the_guess(subject, Check.HEADS):
        return [doubt]
    if comparison.heads_broken:
        return finding(Outcome.FAIL, *_broken(pair, errors))
    if not heads.has_boxes:
        return finding(
            Outcome.INCONCLUSIVE,
            f"Only scores could be compared, since nothing gives the raw heads' anchors: {errors}.",
            "Check it together with an export that has post-processing, such as the .tflite file.",
        )
    if heads.score_error <= limits.scores.fine and heads.box_error <= limits.boxes.fine:
        return finding(
            Outcome.INCONCLUSIVE,
            "The reference's scores hardly change from image to image, so agreeing with them "
            f"proves nothing: {errors}.",
            BRING_IMAGES,
        )
    message = (
        f"Its heads are off by more than most healthy exports, yet not clearly broken: {errors}."
    )
    if not subject.survey.generated and comparison.matches.evidence >= AMPLE_EVIDENCE:
        return finding(Outcome.WARN, message, RECALIBRATE)
    return finding(Outcome.INCONCLUSIVE, message, BRING_IMAGES)


def _broken(pair: Pair, errors: str) -> tuple[str, str]:
    heads, limits = pair.comparison.heads, pair.comparison.tolerance
    if heads.score_error <= limits.scores.fine:
        return (
            f"Its scores agree with the reference's, but its boxes do not: {errors}.",
            "Export it with the anchor generator and box coder that training used.",
        )
    calibration = (
        " Calibrate on images scaled as in training." if limits.precision.quantized else ""
    )
    return (
        f"It already differs from the reference ahead of NMS: {errors}. "
        f"It was fed {pair.own.contract}.",
        "Export it from the reference's checkpoint, and check that it is meant to be fed that "
        f"way; if not, declare channels, mean and std in ssdgate.toml.{calibration}",
    )


def _not_comparable(subject: Subject, pair: Pair) -> Answer:
    shapes = pair.comparison.head_shapes
    if not shapes or shapes[0] == shapes[1]:
        reason = "anchors do not correspond" if shapes else "heads cannot be tapped"
        return NotRun(f"{reason}, so detections decide")
    theirs, ours = ("{} anchors and {} classes".format(*shape) for shape in shapes)
    # The same network may have the background in other columns, but never other anchors.
    if shapes[0][0] == shapes[1][0] and abs(shapes[0][1] - shapes[1][1]) == 1:
        return NotRun(f"its heads have {ours}, the reference's {theirs}, so detections decide")
    message = f"It is not the reference's network: it has {ours}, and the reference {theirs}."
    fix = "Export both from one checkpoint, with one pipeline.config and one input size."
    return [Finding(Check.HEADS, subject.name, Outcome.FAIL, message, Cause.UNEXPLAINED, fix)]
