"""Decides whether a file may be changed, which takes more evidence than failing it does."""

import contextlib
from collections.abc import Sequence

from ssdgate.base import limits
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Check, Outcome
from ssdgate.checks.vote import is_as_faithful_as_the_reference, opponents_of_the_reference
from ssdgate.evaluation.case import Case
from ssdgate.release.similarity import are_of_one_training_run
from ssdgate.repair.rounds import RepairRound
from ssdgate.repair.weight_search import holds_weights_of

# These checks compare a file's network with the reference's.
_COMPARISONS = (Check.HEADS, Check.CONSTANTS, Check.PARTS, Check.DETECTIONS)


def mark_disputed_files(current: RepairRound) -> None:
    """Mark the files that fail against a doubtful reference, so that they are not changed."""
    if current.copy.reference:
        return
    failures = filter(current.fails, current.report.findings)
    for name in {finding.artifact or "" for finding in failures if finding.check in _COMPARISONS}:
        case = current.cases.get(name)
        if case and (reason := _why_disputed(current, case)):
            current.log.disputed.add(name)
            current.log.refusals[name] = reason


def _why_disputed(current: RepairRound, case: Case) -> str | None:
    cases = case.same_network
    if len(cases) == len({other.export.model.format for other in cases}) == 2:
        return None  # one file cannot outvote another, so nothing needs to be run
    current.session.models.run(case)
    if case.reference is None or case.reference is case:
        return None
    if opponents := opponents_of_the_reference(case):
        reason = f"{' and '.join(s.name for s in opponents)} agree with each other, and not with it"
    elif is_as_faithful_as_the_reference(case):
        reason = "both have one format and precision, and nothing shows which of them is right"
    else:
        return None
    return (
        f"It was not changed to match {case.reference.name}, since {reason}. Name the file "
        "that you know to be right with --reference."
    )


def require_the_same_model(current: RepairRound, case: Case, sources: Sequence[Case]) -> None:
    """Raise `CannotError` unless the file is shown to be an export of the same model as these."""
    if current.copy.given.request.reference or case.name in current.log.added:
        return  # the user named the source, or ssdgate made this file from it
    if _gives_the_same_outputs(current, case) or any(_shares_weights(case, s) for s in sources):
        return
    raise CannotError(
        f"It was not rebuilt, since nothing shows that it is the same model as {sources[0].name}. "
        "If it is, name that file with --reference. If not, export it again."
    )


def _gives_the_same_outputs(current: RepairRound, case: Case) -> bool:
    """Return whether its heads agree with the reference's, as they are or after one change."""
    return any(
        finding.outcome is Outcome.PASS
        or (finding.after is not None and finding.after <= (finding.limit or 0))
        for finding in current.report.findings
        if (finding.artifact, finding.check) == (case.name, Check.HEADS)
    )


def _shares_weights(case: Case, source: Case) -> bool:
    model, theirs = case.export.model, source.export.detector
    if model.detector and model.detector.convs():
        return are_of_one_training_run(theirs, model.detector)
    with contextlib.suppress(OSError):
        files = (model.path, *model.file_format.companions(model.path))
        readable = (file for file in files if file.stat().st_size <= limits.MODEL_BYTES)
        return any(holds_weights_of(file.read_bytes(), theirs.convs()) for file in readable)
    return False
