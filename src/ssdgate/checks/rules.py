"""How a function becomes a rule, and what a rule can need before it runs.

One root problem is reported once, and blocks the rules behind it.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from ssdgate.base.findings import Check, Finding, Judgement
from ssdgate.checks.answers import Answer, Findings, Measured, NotRun
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.release.release import Export, Release
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.survey import Survey

About = TypeVar("About", Subject, Survey)
Given = TypeVar("Given")
P = ParamSpec("P")
Said = Iterable[Judgement | Finding | Measured]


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
    return Experiment(subject, reference)


def if_paired(subject: Subject) -> Experiment | None:
    try:
        return paired(subject)
    except NotRunError:
        return None
