"""Each export against the one that it replaces. Weights may differ, contracts not."""

from collections.abc import Iterable

from ssdgate.base.findings import Cause, Check, Judgement, Outcome, inconclusive, passes
from ssdgate.checks.rules import NotRunError, Results, rule, running
from ssdgate.checks.static import compatibility
from ssdgate.checks.static.compatibility import Dependency
from ssdgate.evaluation.case import Case

_FIX = "Export it as the baseline was. If applications change with it, waive this in ssdgate.toml."
_RUNTIME_FIX = (
    "Convert it with the baseline's toolchain, or name your runtime's version under `targets`."
)


def _with_a_baseline(case: Case) -> Case:
    if case.release.baseline is None:
        raise NotRunError("there is no baseline")
    running(case)
    if case.previous is None:
        raise NotRunError("the baseline has no such export")
    return case.previous


def _with_one_that_runs(case: Case) -> Case:
    if (previous := _with_a_baseline(case)).problem:
        raise NotRunError("blocked: its baseline does not run")
    return previous


def _unchanged(dependencies: Iterable[Dependency], previous: Case, claim: str) -> Results:
    dependencies = [*dependencies]
    changed = [item for item in dependencies if item.before != item.after]
    for cause, what, before, after, outcome in changed:
        message = f"Its {what} was {before} in {previous.name}, and is now {after}."
        if outcome is Outcome.INCONCLUSIVE:
            fix = "Declare it in each release's ssdgate.toml, so that neither is a guess."
            yield inconclusive(message, fix)
        else:
            fix = _RUNTIME_FIX if cause is Cause.VERSION_SKEW else _FIX
            yield Judgement(outcome, message, fix, cause)
    if dependencies and not changed:
        yield passes(claim.format(previous.name))


@rule(Check.BASELINE, _with_a_baseline)
def baseline_runs(_: Case, previous: Case) -> Results:
    if previous.problem:
        message = f"Its baseline, {previous.name}, does not run: {previous.problem}"
        return [inconclusive(message, "Give a baseline that does.")]
    return [passes(f"Its baseline, {previous.name}, runs.")]


@rule(Check.BASELINE, _with_one_that_runs)
def input_is_unchanged(case: Case, previous: Case) -> Results:
    dependencies = compatibility.input_dependencies(previous.export.spec, case.export.spec)
    return _unchanged(dependencies, previous, "It is fed as {} was.")


@rule(Check.BASELINE, _with_one_that_runs)
def outputs_are_unchanged(case: Case, previous: Case) -> Results:
    dependencies = [*compatibility.output_dependencies(previous.export, case.export)]
    was, now = running(previous).box_units, running(case).box_units
    if not (was.guessed or now.guessed):
        dependencies.append(Dependency(Cause.BOX_UNITS, "unit of boxes", was.value, now.value))
    return _unchanged(dependencies, previous, "It is read as {} was.")


@rule(Check.BASELINE, _with_one_that_runs, otherwise="nothing tells its classes")
def classes_keep_their_ids(case: Case, previous: Case) -> Results:
    release = case.release
    assert release.baseline
    counts = running(previous).class_counts, running(case).class_counts
    dependencies = compatibility.class_dependencies(release.baseline, release, *counts)
    return _unchanged(dependencies, previous, "It has the classes of {}.")


@rule(Check.BASELINE, _with_one_that_runs, otherwise="`targets` decides, or no table tells")
def needs_no_newer_runtime(case: Case, previous: Case) -> Results:
    dependencies = compatibility.runtime_dependencies(case.release, previous.export, case.export)
    return _unchanged(dependencies, previous, "It needs no newer runtime than {}.")
