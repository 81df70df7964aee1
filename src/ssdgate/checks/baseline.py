"""Each export against the one that it replaces. Its weights may change, but not its interface."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from packaging.version import Version

from ssdgate.base.findings import Cause, Check, Judgement, Outcome, inconclusive, passes
from ssdgate.checks.rules import NotRunError, Results, rule, running
from ssdgate.checks.static.targets import oldest_release
from ssdgate.evaluation.case import Case
from ssdgate.formats.detector import Detector
from ssdgate.graph.io_spec import IOSpec, Sourced
from ssdgate.images.picture import width_by_height
from ssdgate.release.release import Export, Release

_FIX = "Export it as the baseline was. If applications change with it, waive this in ssdgate.toml."
_RUNTIME_FIX = (
    "Convert it with the baseline's toolchain, or name your runtime's version under `targets`."
)


class Dependency(NamedTuple):
    """One thing that an application relies on."""

    cause: Cause
    what: str
    before: object
    after: object
    outcome: Outcome = Outcome.FAIL  # if it has changed


def input_dependencies(was: IOSpec, now: IOSpec) -> Iterator[Dependency]:
    def size(spec: IOSpec) -> str:
        return "any" if spec.input.own_resize else width_by_height(spec.size.value)

    if size(now) != "any":
        yield Dependency(Cause.INPUT_SIZE, "input size", size(was), size(now))
    old, new = was.input.tensor, now.input.tensor
    kinds = f"{old.dtype} {was.input.layout}", f"{new.dtype} {now.input.layout}"
    yield Dependency(Cause.INPUT_TYPE, "input type", *kinds)
    if old.position is None:
        yield Dependency(Cause.INPUT_TYPE, "input's name", old.label, new.label)
    yield _sourced(Cause.CHANNEL_ORDER, "channel order", was.channels, now.channels)
    yield _sourced(Cause.RESIZE_MODE, "resizing", was.resize, now.resize)
    # A change of type changes the range too, which is not a second mistake.
    if kinds[0] == kinds[1] and not was.scaling.value.is_close(now.scaling.value):
        yield _sourced(Cause.NORMALIZATION, "normalization", was.scaling, now.scaling)


def _sourced(cause: Cause, what: str, before: Sourced[Any], after: Sourced[Any]) -> Dependency:
    """Return a dependency whose change is inconclusive if guessed, or declared only once."""
    unsure = before.guessed or after.guessed or before.declared != after.declared
    outcome = Outcome.INCONCLUSIVE if unsure else Outcome.FAIL
    return Dependency(cause, what, before.value, after.value, outcome)


def output_dependencies(old: Export, new: Export) -> Iterator[Dependency]:
    def order(detector: Detector) -> str:
        by_position = sorted(detector.head.returned.items(), key=lambda item: item[1].position or 0)
        return ", ".join(
            f"{role} ({tensor.label if tensor.position is None else tensor.position})"
            for role, tensor in by_position
        )

    was, now = old.detector, new.detector
    yield Dependency(Cause.OUTPUT_ORDER, "order of outputs", order(was), order(now))
    if was.outputs and now.outputs and was.head.returned.keys() == now.head.returned.keys():
        before, after = ((e.spec.class_base.value, e.spec.box_order.value[0]) for e in (old, new))
        yield Dependency(Cause.CLASS_OFFSET, "first class id", before[0], after[0])
        yield Dependency(Cause.BOX_ORDER, "first box coordinate", before[1], after[1])
    if was.nms and now.nms and was.head.nms_op:  # applications allocate their buffers by it
        slots = was.nms.max_detections, now.nms.max_detections
        yield Dependency(Cause.DETECTION_CAP, "number of slots", *slots, Outcome.WARN)


def class_dependencies(
    old: Release, new: Release, before: Sequence[int], after: Sequence[int]
) -> Iterator[Dependency]:
    """Yield the class ids and count. `before` and `after` are each file's possible counts."""
    was, now = old.class_names(*before), new.class_names(*after)
    moved = [number for number, name in was.items() if now and now.get(number) != name]
    for number in moved[:3]:
        # A class that only got another name is still found under its id.
        breaks = number not in now or was[number] in now.values()
        names = was[number], now.get(number, "nothing")
        outcome = Outcome.FAIL if breaks else Outcome.WARN
        yield Dependency(Cause.LABEL_MAP, f"class {number + 1}", *names, outcome)
    if before and after and not moved:
        outcome = Outcome.FAIL if after[0] < before[0] else Outcome.WARN
        yield Dependency(Cause.LABEL_MAP, "number of classes", before[0], after[0], outcome)


def runtime_dependencies(release: Release, was: Export, now: Export) -> Iterator[Dependency]:
    assert now.runtime
    if any(target.name == now.runtime.name for target in release.targets):
        return  # the config says which version matters
    if before := oldest_release(was):
        after = oldest_release(now)
        needed = max(before, after, key=Version) if after else "none released"
        yield Dependency(Cause.VERSION_SKEW, f"oldest {now.runtime.name}", before, needed)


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
    dependencies = input_dependencies(previous.export.spec, case.export.spec)
    return _unchanged(dependencies, previous, "Its input is the same as that of {}.")


@rule(Check.BASELINE, _with_one_that_runs)
def outputs_are_unchanged(case: Case, previous: Case) -> Results:
    dependencies = [*output_dependencies(previous.export, case.export)]
    was, now = previous.subject.box_units, case.subject.box_units
    if not (was.guessed or now.guessed):
        dependencies.append(Dependency(Cause.BOX_UNITS, "unit of boxes", was.value, now.value))
    return _unchanged(dependencies, previous, "Its outputs have the same layout as those of {}.")


@rule(Check.BASELINE, _with_one_that_runs, otherwise="its classes are not known")
def classes_keep_their_ids(case: Case, previous: Case) -> Results:
    release = case.release
    assert release.baseline
    counts = previous.subject.class_counts, case.subject.class_counts
    dependencies = class_dependencies(release.baseline, release, *counts)
    return _unchanged(dependencies, previous, "It has the classes of {}.")


@rule(
    Check.BASELINE,
    _with_one_that_runs,
    otherwise="`targets` decides, or there is no operator table",
)
def needs_no_newer_runtime(case: Case, previous: Case) -> Results:
    dependencies = runtime_dependencies(case.release, previous.export, case.export)
    return _unchanged(dependencies, previous, "It needs no newer runtime than {}.")
