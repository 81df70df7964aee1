"""Gives every failure that one mistake brings that one cause."""

from ssdgate.base.findings import Cause, Check, Finding, NotRun, Outcome
from ssdgate.checks.preconditions import paired
from ssdgate.diagnosis.diagnose import diagnose, diagnose_alone, look_inside
from ssdgate.diagnosis.experiment import Diagnosis, as_findings
from ssdgate.survey.subject import Subject


def blame(subject: Subject, check: Check, symptom: str) -> list[Finding]:
    """A finding for each proven mistake, if there is any."""
    if isinstance(pair := paired(subject), NotRun):
        return []

    def first(found: Diagnosis) -> Check:
        """The evidence stands once, with the first check that the mistake fails."""
        late = found.after_nms or not pair.comparison.anchors_correspond
        return Check.DETECTIONS if late and not pair.comparison.other_network else Check.HEADS

    return [
        Finding(
            check,
            pair.reference_name if found.in_reference else subject.name,
            found.outcome,
            f"{found.evidence} {symptom}" if check is first(found) else symptom,
            found.cause,
            found.fix,
        )
        for found in diagnose(pair)
        if not (found.after_nms and check is Check.HEADS)
    ]


def blame_alone(subject: Subject, check: Check, symptom: str) -> list[Finding]:
    return as_findings(
        diagnose_alone(subject.survey, subject.observed), check, subject.name, symptom
    )


def unproven(
    subject: Subject, check: Check, message: str, fix: str | None, outcome: Outcome = Outcome.FAIL
) -> list[Finding]:
    """No mistake was proved. It may be the runtime or quantization, or else it is unexplained."""
    pair = paired(subject)
    inside = () if isinstance(pair, NotRun) or not pair.disagrees else look_inside(pair)
    cause, name = Cause.UNEXPLAINED, subject.name
    for found in inside:
        assert found.cause and not isinstance(pair, NotRun)  # noqa: PT018
        if check is Check.HEADS or pair.comparison.detections_decide:
            message = f"{found.evidence} {message}"
        cause, fix = found.cause, found.fix or fix
        name = pair.reference_name if found.in_reference else name
    named = cause if outcome is Outcome.FAIL or cause is not Cause.UNEXPLAINED else None
    return [Finding(check, name, outcome, message, named, fix)]
