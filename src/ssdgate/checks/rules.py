"""How a function becomes a rule, and what a rule can need before it runs.

One root problem is reported once, and blocks the rules behind it.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from msgspec import structs

from ssdgate.base.findings import Check, Finding, Judgement, Outcome
from ssdgate.checks.answers import Answer, Findings, Measured, NotRun
from ssdgate.diagnosis.experiment import Experiment, compare
from ssdgate.diagnosis.quantization import against_its_twin
from ssdgate.diagnosis.response import ignores_its_input
from ssdgate.diagnosis.source import DECODING, origin_of, ruling_config
from ssdgate.inspection.ranges import wrong_on_its_face
from ssdgate.release.release import Export, Release
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.survey import Survey
from ssdgate.survey.tolerance import LEAST_EVIDENCE

About = TypeVar("About", Subject, Survey)
Given = TypeVar("Given")
P = ParamSpec("P")
Said = Iterable[Judgement | Finding | Measured]
REPORT_THE_ERROR = "The file may well be sound. Report this error to ssdgate's developers."


class NotRunError(Exception):
    """A precondition or a rule raises this, with the reason."""


def rule(
    check: Check, needs: Callable[[About], Given], *, otherwise: str = "it does not apply"
) -> Callable[
    [Callable[Concatenate[About, Given, P], Said]], Callable[Concatenate[About, P], Answer]
]:
    """The function gets what `needs` returns. If it judges nothing, it did not run: `otherwise`."""

    def decorate(
        judge: Callable[Concatenate[About, Given, P], Said],
    ) -> Callable[Concatenate[About, P], Answer]:
        @wraps(judge)
        def answer(about: About, /, *args: P.args, **options: P.kwargs) -> Answer:
            try:
                said = list(judge(about, needs(about), *args, **options))
            except NotRunError as reason:
                return NotRun(str(reason))
            release = about.survey.release if isinstance(about, Subject) else about.release
            name = about.name if isinstance(about, Subject) else None
            measured = tuple(item for item in said if isinstance(item, Measured))
            findings = [
                release.finding(check, name, item) if isinstance(item, Judgement) else item
                for item in said
                if not isinstance(item, Measured)
            ]
            return Findings(findings, measured) if findings else NotRun(otherwise, measured)

        return answer

    return decorate


def a_release(survey: Survey) -> Release:
    return survey.release


def a_file(subject: Subject) -> Export:
    return subject.export


def readable(subject: Subject) -> Export:
    if subject.runner is None:
        raise NotRunError("blocked: see its load check")
    return subject.export


def running(subject: Subject) -> Runner:
    if subject.problem:
        raise NotRunError(f"blocked: see its {subject.problem.check} check")
    assert subject.runner
    return subject.runner


def sound(subject: Subject) -> Runner:
    runner = running(subject)
    if not subject.sound:
        raise NotRunError("blocked: see its scores check")
    return runner


@once
def agrees_with_itself(subject: Subject) -> bool:
    """If not, ssdgate misreads it, and an exact export would fail against it."""
    sample, runner = subject.measured.sample, sound(subject)
    comparison = compare(subject.survey.tolerance(runner, runner), sample, sample)
    return comparison is None or (
        comparison.boxes_agree
        and (comparison.detections_within_tolerance or comparison.matches.evidence < LEAST_EVIDENCE)
    )


@once
def is_wrong_by_itself(subject: Subject) -> bool:
    """Return whether this model has a fault of its own, and so cannot be the reference."""
    return has_a_known_fault(subject) or ignores_its_input(subject)


@once
def has_a_known_fault(subject: Subject) -> bool:
    """Return whether its ranges, its float twin, its config or its checkpoint show a fault."""
    if wrong_on_its_face(subject.export):
        return True
    twin = against_its_twin(subject)
    said = [*(twin.said if twin else ())]
    if config := ruling_config(subject.survey):
        said += filter(None, (judge(subject, *config) for judge in DECODING))
    # Training's own graph stays the reference, since the other exports are made from it.
    if subject.survey.release.checkpoints and subject.export.artifact.source_rank is None:
        said.append(origin_of(subject).weights)
    return any(judgement.outcome is Outcome.FAIL for judgement in said)


def _is_a_copy(one: Export, other: Export) -> bool:
    same_bytes = one.artifact.fingerprint == other.artifact.fingerprint
    return (
        same_bytes
        and one.runtime == other.runtime
        and one.declared == structs.replace(other.declared, path=one.declared.path)
    )


@once
def paired(subject: Subject) -> Experiment:
    sound(subject)
    reference = subject.survey.reference
    if reference and reference.export is subject.export:
        raise NotRunError("it is the reference")
    if subject.export.family:
        raise NotRunError("it is another network than the reference")
    if reference is None or not reference.sound:
        raise NotRunError("blocked: see the checks of the reference")
    if not subject.survey.pictures:
        raise NotRunError("blocked: no image could be read")
    if is_wrong_by_itself(reference) or not agrees_with_itself(reference):
        raise NotRunError("blocked: see the checks of the reference")
    if _is_a_copy(subject.export, reference.export):
        raise NotRunError("it is a copy of the reference")
    return Experiment(subject, reference)


def unpaired(subject: Subject) -> Runner:
    """For what a file shows by itself. Beside a reference, the comparison shows that better."""
    runner = sound(subject)
    if if_paired(subject):
        raise NotRunError("it is compared with the reference")
    if wrong_on_its_face(subject.export):
        raise NotRunError("blocked: see its shapes check")
    return runner


def if_paired(subject: Subject) -> Experiment | None:
    try:
        return paired(subject)
    except NotRunError:
        return None
