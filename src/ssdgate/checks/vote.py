"""Whether a reference that the user did not choose can be trusted against the other files.

A comparison shows that two files differ, but not which of them is wrong.
"""

from collections.abc import Sequence
from pathlib import Path

from ssdgate.base.findings import Outcome
from ssdgate.base.tolerances import Precision
from ssdgate.checks.rules import has_its_own_fault, if_paired
from ssdgate.diagnosis.pair import compare
from ssdgate.diagnosis.source import origin_of, training_config
from ssdgate.diagnosis.weights import compare_weights, other_weights
from ssdgate.evaluation.case import Case, once


def opponents_of_the_reference(case: Case) -> Sequence[Case]:
    """Return the files that agree with each other and outnumber those on the reference's side."""
    return _opponents(case.reference) if _is_a_default(case) and case.reference else ()


def is_as_faithful_as_the_reference(case: Case) -> bool:
    """Return whether only the order of their names made the other file the reference."""
    reference = case.reference
    if not (reference and _is_a_default(case) and _disagrees(case)):
        return False
    named = {case.release.locate(path) for path in case.release.request.paths}
    forms = {_form(side) for side in (case, reference)}
    if len(forms) > 1 or named & {*_folders_of_its_own(reference)}:
        return False
    return len(_supporters(reference)) == 1 and not _is_confirmed(reference, [case])


def _is_a_default(case: Case) -> bool:
    return case.release.request.reference is None and case.release.generated is None


def _form(case: Case) -> tuple[str, Precision]:
    return case.export.model.format, case.export.detector.precision


def _folders_of_its_own(case: Case) -> list[Path]:
    """Return the model's path, and those folders above it that hold no other model."""
    path = case.export.model.path
    others = {s.export.model.path for s in case.same_network} - {path}
    return [p for p in (path, *path.parents) if not any(o.is_relative_to(p) for o in others)]


@once
def _opponents(reference: Case) -> Sequence[Case]:
    dissenters = _distinct([case for case in reference.same_network if _disagrees(case)])
    sides = ([b for b in dissenters if a is b or _agree(a, b)] for a in dissenters)
    largest = max(sides, key=len, default=[])
    outvoted = len(largest) > len(_supporters(reference))
    return largest if outvoted and not _is_confirmed(reference, largest) else ()


def _disagrees(case: Case) -> bool:
    """Return whether a file's network differs from the reference's, with no fault of its own."""
    pair = if_paired(case)
    return bool(pair and pair.disagrees and not has_its_own_fault(case))


def _supporters(reference: Case) -> list[Case]:
    """Return the reference and the files that agree with it."""
    pairs = ((case, if_paired(case)) for case in reference.same_network)
    return _distinct([reference, *(s for s, paired in pairs if paired and not paired.disagrees)])


def _distinct(cases: Sequence[Case]) -> list[Case]:
    """Leave out copies, since a copy of a file is no evidence for it."""
    return [*{case.export.model.fingerprint: case for case in cases}.values()]


def _agree(a: Case, b: Case) -> bool:
    tolerance = a.tolerance_with(b.subject)
    comparison = compare(tolerance, a.measured.sample, b.measured.sample)
    return bool(comparison and comparison.agrees)


def _is_confirmed(reference: Case, opponents: Sequence[Case]) -> bool:
    """Return whether training's own files show that the reference is right in what is disputed."""
    pairs = filter(None, map(if_paired, opponents))
    if any(other_weights(e, compare_weights(e), differs=True) for e in pairs):
        # Even training's own graph may have been exported from an older checkpoint.
        checkpoints = reference.release.checkpoints
        return bool(checkpoints) and origin_of(reference).weights.outcome is Outcome.PASS
    is_training_graph = reference.export.model.source_rank is not None
    return is_training_graph or training_config(reference.release) is not None
