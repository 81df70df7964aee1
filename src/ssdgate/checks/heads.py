"""Parity ahead of NMS, where every anchor is evidence, detected or not."""

from ssdgate.base.findings import Answer, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame, unproven
from ssdgate.checks.preconditions import BRING_IMAGES, RECALIBRATE, paired
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.survey.subject import Subject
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
        return [Finding(Check.HEADS, subject.name, outcome, message, fix=fix)]

    if proven := blame(subject, Check.HEADS, f"Ahead of NMS: {errors}."):
        return proven
    if comparison.heads_agree:
        how = "" if comparison.has_detections else ", compared as tensors for want of anchors"
        return finding(Outcome.PASS, f"Its heads agree with the reference's{how}: {errors}.")
    if comparison.heads_broken:
        return unproven(subject, Check.HEADS, *_first_stage(pair, errors))
    if not heads.has_boxes:
        return finding(
            Outcome.INCONCLUSIVE,
            f"Only scores could be compared, since nothing gives the raw heads' anchors: {errors}.",
            "Check it together with an export that has post-processing, such as the .tflite file.",
        )
    if not pair.disagrees:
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
        return unproven(subject, Check.HEADS, message, RECALIBRATE, Outcome.WARN)
    return finding(Outcome.INCONCLUSIVE, message, BRING_IMAGES)


def _first_stage(pair: Experiment, errors: str) -> tuple[str, str]:
    if pair.comparison.scores_agree:
        return (
            f"Its scores agree with the reference's, but its boxes do not: {errors}.",
            "Export it with the anchor generator and box coder that training used.",
        )
    calibration = f" {RECALIBRATE}" if pair.comparison.tolerance.precision.quantized else ""
    return (
        f"It already differs from the reference ahead of NMS: {errors}. It was fed "
        f"{pair.own.contract.summary}.",
        f"Export it again from the reference's checkpoint and pipeline.config.{calibration}",
    )


def _not_comparable(subject: Subject, pair: Experiment) -> Answer:
    if not pair.comparison.other_network:
        return NotRun("its heads cannot be set beside the reference's, so detections decide")
    theirs, ours = ("{} anchors and {} classes".format(*s) for s in pair.comparison.head_shapes)
    message = f"It has {ours}, and the reference {theirs}."
    fix = "Export both from one checkpoint, with one pipeline.config and one input size."
    return blame(subject, Check.HEADS, message) or unproven(subject, Check.HEADS, message, fix)
