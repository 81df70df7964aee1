"""Whether a reference that the user did not choose can be trusted against the other files.

A comparison shows that two files differ, but not which of them is wrong.
"""

from collections.abc import Sequence
from pathlib import Path

from ssdgate.base.findings import Outcome
from ssdgate.checks.rules import if_paired, is_wrong_by_itself
from ssdgate.diagnosis.experiment import compare
from ssdgate.diagnosis.source import origin_of, ruling_config
from ssdgate.diagnosis.weights import compare_weights, other_weights
from ssdgate.formats.detector import Precision
from ssdgate.survey.subject import Subject, once
from ssdgate.survey.survey import Survey


def opponents_of_the_reference(survey: Survey) -> Sequence[Subject]:
    """Return the files that agree with each other and outnumber those on the reference's side."""
    return _opponents(survey.reference) if _is_a_default(survey) and survey.reference else ()


def is_as_faithful_as_the_reference(subject: Subject) -> bool:
    """Return whether only the order of their names made the other file the reference."""
    survey, reference = subject.survey, subject.survey.reference
    if not (reference and _is_a_default(survey) and _disagrees(subject)):
        return False
    named = {survey.release.request.locate(path) for path in survey.release.request.paths}
    forms = {_form(side) for side in (subject, reference)}
    if len(forms) > 1 or named & {*_folders_of_its_own(reference)}:
        return False
    return len(_supporters(reference)) == 1 and not _is_confirmed(reference, [subject])


def _is_a_default(survey: Survey) -> bool:
    return survey.release.request.reference is None and survey.release.generated is None


def _form(subject: Subject) -> tuple[str, Precision]:
    return subject.export.artifact.format, subject.export.detector.precision


def _folders_of_its_own(subject: Subject) -> list[Path]:
    """Return the model's path, and those folders above it that hold no other model."""
    path = subject.export.artifact.path
    others = {s.export.artifact.path for s in subject.survey.kin} - {path}
    return [p for p in (path, *path.parents) if not any(o.is_relative_to(p) for o in others)]


@once
def _opponents(reference: Subject) -> Sequence[Subject]:
    survey = reference.survey
    survey.cover(survey.kin)
    dissenters = _distinct([subject for subject in survey.kin if _disagrees(subject)])
    sides = ([b for b in dissenters if a is b or _agree(a, b)] for a in dissenters)
    largest = max(sides, key=len, default=[])
    outvoted = len(largest) > len(_supporters(reference))
    return largest if outvoted and not _is_confirmed(reference, largest) else ()


def _disagrees(subject: Subject) -> bool:
    """Return whether a file's network differs from the reference's, with no fault of its own."""
    experiment = if_paired(subject)
    return bool(experiment and experiment.disagrees and not is_wrong_by_itself(subject))


def _supporters(reference: Subject) -> list[Subject]:
    """Return the reference and the files that agree with it."""
    pairs = ((subject, if_paired(subject)) for subject in reference.survey.kin)
    return _distinct([reference, *(s for s, paired in pairs if paired and not paired.disagrees)])


def _distinct(subjects: Sequence[Subject]) -> list[Subject]:
    """Leave out copies, since a copy of a file is no evidence for it."""
    return [*{subject.export.artifact.fingerprint: subject for subject in subjects}.values()]


def _agree(a: Subject, b: Subject) -> bool:
    assert a.runner and b.runner  # noqa: PT018
    tolerance = a.survey.tolerance(a.runner, b.runner)
    comparison = compare(tolerance, a.measured.sample, b.measured.sample)
    return bool(comparison and comparison.agrees)


def _is_confirmed(reference: Subject, opponents: Sequence[Subject]) -> bool:
    """Return whether training's own files show that the reference is right in what is disputed."""
    survey = reference.survey
    experiments = filter(None, map(if_paired, opponents))
    if any(other_weights(e, compare_weights(e), differs=True) for e in experiments):
        # Even training's own graph may have been exported from an older checkpoint.
        checkpoints = survey.release.checkpoints
        return bool(checkpoints) and origin_of(reference).weights.outcome is Outcome.PASS
    return reference.export.artifact.source_rank is not None or ruling_config(survey) is not None
