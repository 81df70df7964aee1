"""Gives every failure that one mistake brings that one cause."""

from ssdgate.checks.preconditions import paired
from ssdgate.diagnosis.diagnose import diagnose
from ssdgate.findings import Cause, Check, Finding, NotRun, Outcome
from ssdgate.survey.survey import Subject


def blame(subject: Subject, check: Check, symptom: str) -> list[Finding]:
    """A finding for each proven mistake, if there is any."""
    if isinstance(pair := paired(subject), NotRun):
        return []
    # The evidence stands once, with the first check that the mistake fails.
    first = Check.DETECTIONS if pair.comparison.detections_decide else Check.HEADS
    return [
        Finding(
            check,
            pair.reference_name if found.in_reference else subject.name,
            found.outcome,
            f"{found.evidence} {symptom}" if check is first else symptom,
            found.cause,
            found.fix,
        )
        for found in diagnose(pair)
    ]


def unexplained(subject: Subject, check: Check, message: str, fix: str | None) -> list[Finding]:
    return [Finding(check, subject.name, Outcome.FAIL, message, Cause.UNEXPLAINED, fix)]
