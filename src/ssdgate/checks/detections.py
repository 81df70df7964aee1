"""Parity in what the user sees."""

from ssdgate.base.findings import Answer, Check, Finding, NotRun, Outcome
from ssdgate.checks.blame import blame, unproven
from ssdgate.checks.preconditions import BRING_IMAGES, RECALIBRATE, paired
from ssdgate.survey.subject import Subject
from ssdgate.survey.tolerance import AMPLE_EVIDENCE, GROSS_DISAGREEMENT, LEAST_EVIDENCE


def detections_agree(subject: Subject) -> Answer:
    if isinstance(pair := paired(subject), NotRun):
        return pair
    comparison = pair.comparison
    matches, limits = comparison.matches, comparison.tolerance
    counts = (
        f"{matches.missing} of the reference's {matches.expected} confident detections are "
        f"missing, and {matches.extra} are extra; disagreement {matches.disagreement:.3f} "
        f"(limit {limits.disagreement.broken:g} for {limits.precision})."
    )

    def finding(outcome: Outcome, message: str, fix: str | None = None) -> Answer:
        return [Finding(Check.DETECTIONS, subject.name, outcome, message, fix=fix)]

    differ = not comparison.detections_within_limits and matches.evidence >= LEAST_EVIDENCE
    symptom = f"Its detections differ: {counts}" if differ else f"In its detections, {counts}"
    near = matches.disagreement > limits.disagreement.fine and matches.evidence >= LEAST_EVIDENCE
    to_explain = differ or near or comparison.detections_decide
    if to_explain and (proven := blame(subject, Check.DETECTIONS, symptom)):
        return proven
    if matches.evidence < LEAST_EVIDENCE:
        # Heads stand for detections only if its NMS replays, or is the application's.
        replays = subject.observed.replayed > 0 or pair.own.detector.outputs is None
        if comparison.anchors_correspond and replays:
            return NotRun(f"{matches.evidence} confident detections are too few, so heads decide")
        unchecked = (
            "NMS cannot be replayed"
            if comparison.anchors_correspond
            else "heads cannot be compared"
        )
        message = (
            f"Its {unchecked}, and {matches.evidence} confident detections are too few to judge "
            f"it by; it takes {LEAST_EVIDENCE}."
        )
        return finding(Outcome.INCONCLUSIVE, message, BRING_IMAGES)

    # Quantized models are unsure of generated scenes, and flip detections on them.
    noisy = subject.survey.generated and limits.precision.quantized
    if comparison.detections_within_limits:
        if near and not noisy:
            return finding(
                Outcome.WARN, f"Its detections are near the limit: {counts}", RECALIBRATE
            )
        return finding(Outcome.PASS, f"Its detections agree: {counts}")
    ample = matches.evidence >= AMPLE_EVIDENCE
    gross = matches.disagreement > GROSS_DISAGREEMENT
    if comparison.heads_broken or ((ample and gross) if noisy else (ample or gross)):
        fix = (
            None if comparison.heads_broken else "Export it again from the reference's checkpoint."
        )
        return unproven(subject, Check.DETECTIONS, symptom, fix)
    outcome = Outcome.WARN if comparison.heads_agree else Outcome.INCONCLUSIVE
    return finding(
        outcome, f"Its detections differ, on too little evidence: {counts}", BRING_IMAGES
    )
