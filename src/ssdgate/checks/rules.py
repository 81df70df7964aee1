"""How a function becomes a rule, and what a rule can need before it runs.

One root problem is reported once, and blocks the rules behind it.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from msgspec import structs

from ssdgate.base.findings import Check, Finding, Judgement, Outcome
from ssdgate.base.tolerances import LEAST_EVIDENCE
from ssdgate.checks.answers import Answer, Findings, Measured, NotRun
from ssdgate.diagnosis.pair import Pair, compare
from ssdgate.diagnosis.quantization import judge_quantization
from ssdgate.diagnosis.ranges import has_wrong_ranges
from ssdgate.diagnosis.response import ignores_its_input
from ssdgate.diagnosis.source import DECODING, origin_of, training_config
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.release.release import Export, Release
from ssdgate.subjects.subject import Capability

About = TypeVar("About", Case, Evaluation, Release)
Given = TypeVar("Given")
P = ParamSpec("P")
Results = Iterable[Judgement | Finding | Measured]
Rule = Callable[Concatenate[About, P], Answer]
_SKIP = "it does not apply"
REPORT_THE_ERROR = "The file may well be correct. Report this error to ssdgate's developers."


class NotRunError(Exception):
    """Raised by a precondition or a rule to skip the rule, with the reason."""


@overload
def rule(  # type: ignore[overload-overlap]
    check: Check, needs: Callable[[About], None], *capabilities: Capability, otherwise: str = ...
) -> Callable[[Callable[Concatenate[About, P], Results]], Rule[About, P]]: ...
@overload
def rule(
    check: Check, needs: Callable[[About], Given], *capabilities: Capability, otherwise: str = ...
) -> Callable[[Callable[Concatenate[About, Given, P], Results]], Rule[About, P]]: ...
def rule(
    check: Check, needs: Callable[..., Any], *capabilities: Capability, otherwise: str = _SKIP
) -> Any:
    """Make a rule of a function, which also gets what the precondition `needs` returns, if any.

    The rule is skipped if the subject lacks one of the capabilities, and with the reason
    `otherwise` if the function judges nothing.
    """

    def decorate(judge: Callable[..., Results]) -> Callable[..., Answer]:
        @wraps(judge)
        def answer(about: Case | Evaluation | Release, /, *args: Any, **options: Any) -> Answer:
            try:
                given = () if (needed := needs(about)) is None else (needed,)
                for capability in capabilities:
                    if isinstance(about, Case) and capability not in about.subject.capabilities:
                        raise NotRunError(capability.value)
                results = list(judge(about, *given, *args, **options))
            except NotRunError as reason:
                return NotRun(str(reason))
            release = about if isinstance(about, Release) else about.release
            name = about.name if isinstance(about, Case) else None
            measured = tuple(item for item in results if isinstance(item, Measured))
            findings = [
                release.finding(check, name, item) if isinstance(item, Judgement) else item
                for item in results
                if not isinstance(item, Measured)
            ]
            return Findings(findings, measured) if findings else NotRun(otherwise, measured)

        return answer

    return decorate


def a_release(evaluation: Evaluation) -> Release:
    return evaluation.release


def a_file(_: Case) -> None:
    """Require nothing, for a rule that applies to every file."""


def readable(case: Case) -> None:
    if not case.subject.readable:
        raise NotRunError("blocked: see its load check")


def running(case: Case) -> None:
    if case.problem:
        raise NotRunError(f"blocked: see its {case.problem.check} check")


def valid(case: Case) -> None:
    running(case)
    if not case.valid:
        raise NotRunError("blocked: see its scores check")


@once
def agrees_with_itself(case: Case) -> bool:
    """Return whether a model passes against itself. If not, ssdgate misreads its outputs."""
    valid(case)
    sample, subject = case.measured.sample, case.subject
    comparison = compare(case.tolerance_with(subject), sample, sample)
    return comparison is None or (
        comparison.boxes_agree
        and (comparison.detections_within_tolerance or comparison.matches.evidence < LEAST_EVIDENCE)
    )


@once
def has_its_own_fault(case: Case) -> bool:
    """Return whether this model has a fault of its own, and so cannot be the reference."""
    return has_a_known_fault(case) or ignores_its_input(case)


@once
def has_a_known_fault(case: Case) -> bool:
    """Return whether its ranges, dequantized weights, config or checkpoint show a fault."""
    if has_wrong_ranges(case.export):
        return True
    verdict = judge_quantization(case)
    results = [*(verdict.judgements if verdict else ())]
    if config := training_config(case.release):
        results += filter(None, (judge(case, *config) for judge in DECODING))
    # Training's own graph stays the reference, since the other exports are made from it.
    if case.release.checkpoints and case.export.model.source_rank is None:
        results.append(origin_of(case).weights)
    return any(judgement.outcome is Outcome.FAIL for judgement in results)


def _is_a_copy(one: Export, other: Export) -> bool:
    same_bytes = one.model.fingerprint == other.model.fingerprint
    declared = structs.replace(other.declared, path=one.declared.path)
    return same_bytes and one.python == other.python and one.declared == declared


@once
def paired(case: Case) -> Pair:
    valid(case)
    reference = case.reference
    if reference and reference.export is case.export:
        raise NotRunError("it is the reference")
    if case.export.family:
        raise NotRunError("it is another network than the reference")
    if reference is None or not reference.valid:
        raise NotRunError("blocked: see the checks of the reference")
    if not case.images.count:
        raise NotRunError("blocked: no image could be read")
    if has_its_own_fault(reference) or not agrees_with_itself(reference):
        raise NotRunError("blocked: see the checks of the reference")
    if _is_a_copy(case.export, reference.export):
        raise NotRunError("it is a copy of the reference")
    return Pair(case, reference)


def unpaired(case: Case) -> None:
    """Require a valid model that is not compared with a reference."""
    valid(case)
    if if_paired(case):
        raise NotRunError("it is compared with the reference")
    if has_wrong_ranges(case.export):
        raise NotRunError("blocked: see its shapes check")


def if_paired(case: Case) -> Pair | None:
    try:
        return paired(case)
    except NotRunError:
        return None
