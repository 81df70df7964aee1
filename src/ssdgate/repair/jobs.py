"""`fix` and `export` from end to end: change the copy, check it, and repeat while that helps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from ssdgate.base import limits
from ssdgate.base.errors import CannotError, UsageError
from ssdgate.base.findings import Cause, Check, Finding, ModelError, Outcome
from ssdgate.base.remedies import SetNms
from ssdgate.evaluation.case import Case
from ssdgate.formats.host_limits import label_rows
from ssdgate.formats.opencv import target as opencv
from ssdgate.formats.registry import hosts, kinds
from ssdgate.gate.child import PartialReport
from ssdgate.images.picture import Size
from ssdgate.release.opening import open_release
from ssdgate.release.release import Release
from ssdgate.release.request import Request, Task
from ssdgate.repair import reexport
from ssdgate.repair.conversion import description_of
from ssdgate.repair.destination import claim
from ssdgate.repair.exporter_metadata import exporter_fields, write_fields
from ssdgate.repair.log import RELEASE, RepairLog
from ssdgate.repair.planner import apply_next_repairs, is_application_fault, why_unrepairable
from ssdgate.repair.proxy_reference import add_proxy_reference
from ssdgate.repair.rounds import RepairRound
from ssdgate.repair.safeguards import mark_disputed_files
from ssdgate.repair.session import Job, RepairSession
from ssdgate.repair.verification import interface_changes, unverified_repairs
from ssdgate.repair.working_copy import WorkingCopy
from ssdgate.report.model import Images, Report, verdict_of
from ssdgate.report.repairs import Repairs, Unrepaired
from ssdgate.report.snippet import write_snippet
from ssdgate.runtimes.registry import runtimes

_ROUNDS = 6
_NO_REPAIR = "No repair applies. Export it again, or also give the model that it was made from."
# These checks ask whether a file is fit to ship, which does not matter for a mere reference.
_ABOUT_SHIPPING = (
    *(Check.TARGET, Check.SIDE_FILES, Check.CONTRACT),
    *(Check.BASELINE, Check.ACCURACY, Check.LATENCY),
)
NO_REPORT = Report(verdict="fail", images=Images(0, False), artifacts=(), findings=())


def fix(session: RepairSession, request: Request, out: Path) -> Job[Repairs]:
    copy, log = open_working_copy(session, request, out), RepairLog()
    copy.copy_the_release()
    first = yield from run_checks(session, copy, log)
    before = {name: _snippet(case) for name, case in first.cases.items()}
    failures = [f for f in first.report.findings if f.outcome is Outcome.FAIL]
    mark_disputed_files(first)  # now, before a proxy replaces the default reference
    if add_proxy_reference(first):
        first = _with_failures((yield from run_checks(session, copy, log)), failures)
    current = yield from _repair_until_done(first)
    if _roll_back_failures(current):
        current = yield from run_checks(session, copy, log, complete=True)
    current = _with_failures(current, _unresolved(current, failures))
    repairs = final_report(current, first.report, before, {})
    copy.publish()
    return repairs


def export(
    session: RepairSession,
    request: Request,
    *,
    wanted: Sequence[str],
    out: Path,
    size: str | None = None,
) -> Job[Repairs]:
    """Write the wanted kinds. `size` is for a source that has none of its own, as in 320x240."""
    current, refused = start_export(session, request, out), {}
    copy, log = current.copy, current.log
    try:
        source = best_source(current, size)
    except (CannotError, ModelError) as error:
        return nothing_written(dict.fromkeys(wanted, str(error)))
    for kind in wanted:
        try:
            require_targets_to_take(kind, wanted, copy.given)
            reexport.add_export(current, kind, [source], copy.folder, None)
        except (CannotError, ModelError) as error:
            refused[kind] = str(error)
    if not log.applied:
        return nothing_written(refused)
    write_side_files(copy, source)
    current = yield from _repair_until_done((yield from run_checks(session, copy, log)))
    failed = _roll_back_failures(current)
    refused |= {name: log.refusals[name] for name in failed}
    if failed and log.applied:
        current = yield from run_checks(session, copy, log, complete=True)
    repairs = final_report(current, None, {}, refused)
    if log.applied:
        copy.publish()
    return repairs


def start_export(session: RepairSession, request: Request, out: Path) -> RepairRound:
    """Return a round whose working copy is an empty folder."""
    copy = open_working_copy(session, request, out)
    copy.is_a_copy = False
    copy.folder.mkdir()
    return RepairRound(session, copy, RepairLog(), NO_REPORT)


def write_side_files(copy: WorkingCopy, source: Case) -> None:
    """Write the class names beside the new models, as applications expect to find them."""
    if fields := exporter_fields(source.export):
        write_fields(copy.folder, fields)
    elif labels := description_of(source).labels:
        file = copy.folder / "labelmap.txt"
        rows = label_rows(labels, (target.name for target in copy.given.targets))
        file.write_text("".join(f"{row}\n" for row in rows), "utf-8")
        copy.add(file)


def open_working_copy(session: RepairSession, request: Request, out: Path) -> WorkingCopy:
    destination = session.claims.enter_context(claim(request.base / out))
    given = open_release(Task(request, scratch=session.new_folder()))
    return WorkingCopy(given, out, destination, session.new_folder())


def run_checks(
    session: RepairSession, copy: WorkingCopy, log: RepairLog, *, complete: bool = False
) -> Job[RepairRound]:
    """Check the working copy. Unless `complete` is set, this may give a `PartialReport`."""
    task = replace(copy.task, repairable_folder=None if complete else copy.folder)
    report = yield task

    def matters(finding: Finding) -> bool:
        if (finding.check, finding.artifact) == (Check.EVIDENCE, None) and log.applied:
            return not _equals_the_reference(RepairRound(session, copy, log, report))
        if not finding.artifact or copy.holds(task.locate(Path(finding.artifact))):
            return True
        of_nms = isinstance(finding.remedy, SetNms) or finding.cause is Cause.SCORE_THRESHOLD
        return not (of_nms or finding.check in _ABOUT_SHIPPING)

    findings = tuple(filter(matters, report.findings))
    report = structs.replace(report, findings=findings, verdict=verdict_of(findings))
    return RepairRound(session, copy, log, report)


def _equals_the_reference(current: RepairRound) -> bool:
    """Return whether the repairs made every file a copy of the reference that the user named.

    `check` takes a copy for no evidence, but here it is the very thing that was to be shown.
    """
    given = current.copy.given
    return bool(given.request.reference) and current.release.has_one_model > given.has_one_model


def _with_failures(current: RepairRound, failures: Sequence[Finding]) -> RepairRound:
    """Add the earlier failures of files that no longer fail in the latest report.

    A file that failed by itself can be merely inconclusive beside a proxy reference, which has
    other tolerances. It is still the same file, so it must be repaired or reported.
    """
    report = current.report
    failing = {finding.artifact for finding in report.findings if finding.outcome is Outcome.FAIL}
    if not (lost := [finding for finding in failures if finding.artifact not in failing]):
        return current
    findings = (*report.findings, *lost)
    return replace(current, report=structs.replace(report, findings=findings, verdict="fail"))


def _unresolved(current: RepairRound, failures: Sequence[Finding]) -> list[Finding]:
    """Return the failures of files that are unchanged, and that no other repair has cleared."""
    applied = current.log.applied
    unsure = {f.artifact for f in current.report.findings if f.outcome is Outcome.INCONCLUSIVE}
    return [f for f in failures if not applied or (f.artifact in unsure - {None, *applied})]


def _repair_until_done(current: RepairRound) -> Job[RepairRound]:
    """Repair and check in turns, until a report with every check leads to no further change."""
    session, copy, log, rounds_left = current.session, current.copy, current.log, _ROUNDS
    while True:
        changed = rounds_left > 0 and apply_next_repairs(current)
        if not (changed or isinstance(current.report, PartialReport)):
            return current
        rounds_left -= changed
        current = yield from run_checks(session, copy, log, complete=not (changed and rounds_left))


def _roll_back_failures(current: RepairRound) -> list[str]:
    """Restore each changed file that still fails, remove each such new file, and name them."""
    copy, log, rolled_back = current.copy, current.log, []
    failures = [f for f in current.report.findings if f.outcome is Outcome.FAIL]
    for finding in failures:
        # These do not show that a repair is wrong.
        unrelated = finding.cause is Cause.TOO_SLOW or finding.check is Check.BASELINE
        if unrelated or is_application_fault(finding):
            continue
        name = finding.artifact or ""
        case, applied = current.cases.get(name), log.applied.get(name, [])
        if case is None or all(repair.action == "rename" for repair in applied):
            continue
        model = case.export.model
        if name not in log.added:
            copy.restore(model)
        elif earlier := copy.remove_new_model(model):
            log.applied.pop(copy.name_of(earlier), None)
            log.refusals[copy.name_of(earlier)] = (
                f"{name} was exported to replace it, but failed and was removed: {finding.message}"
            )
        tried = " ".join(dict.fromkeys(repair.description for repair in log.applied.pop(name)))
        log.refusals[name] = (
            f"This repair was tried and rolled back: {tried} It still failed: {finding.message} "
            f"{log.refusals.get(name, '')}"
        ).strip()
        rolled_back.append(name)
    return rolled_back


def final_report(
    current: RepairRound,
    first: Report | None,
    snippets: dict[str, str | None],
    refused: Mapping[str, str],
) -> Repairs:
    log, report = current.log, current.report
    as_failure = partial(structs.replace, outcome=Outcome.FAIL)
    findings = tuple(as_failure(f) if current.fails(f) else f for f in report.findings)
    findings += tuple(unverified_repairs(current))
    for name, applied in log.applied.items():
        old, new = current.before_and_after(name)
        if old and new and (changed := " ".join(interface_changes(old, new))):
            applied[-1] = replace(applied[-1], description=f"{applied[-1].description} {changed}")
    left = [Unrepaired(name, None, reason) for name, reason in refused.items()]
    for finding in (f for f in findings if f.outcome is Outcome.FAIL and f.artifact not in refused):
        name = finding.artifact or RELEASE
        reason = why_unrepairable(finding) or log.refusals.get(name, _NO_REPAIR)
        left.append(Unrepaired(name, finding.cause, reason))
    fields: dict[str, Any] = structs.asdict(report) | {
        "findings": findings,
        "verdict": "fail" if left else verdict_of(findings),
    }
    return Repairs(
        **fields,
        changes=tuple(log.changes(first, report)),
        unrepaired=tuple(dict.fromkeys(left)),
        snippets=dict(_new_snippets(current, snippets)) if first or log.applied else {},
    )


def _new_snippets(current: RepairRound, before: dict[str, str | None]) -> Iterator[tuple[str, str]]:
    """Yield the code for each file that the application must now treat differently."""
    for name, case in current.cases.items():
        findings = [f for f in current.report.findings if f.artifact == name]
        misused = any(f.outcome is Outcome.FAIL and is_application_fault(f) for f in findings)
        snippet = _snippet(case, findings) if misused or name in current.log.applied else None
        if snippet and (misused or snippet != before.get(name)):
            yield name, snippet


def _snippet(case: Case, findings: Sequence[Finding] = ()) -> str | None:
    if not case.subject.readable:
        return None
    return write_snippet(reexport.as_corrected(case.export, findings), case.release)


def best_source(current: RepairRound, size: str | None) -> Case:
    """Return the model to export from, and make it the reference, along with its side files."""
    copy, release = current.copy, current.copy.given
    sides = _parse_size(size, release.request) if size else None
    if len(release.parts) > 1:
        firsts = ", ".join(part.exports[0].name for part in release.parts)
        raise CannotError(f"These are unrelated models: {firsts}. Name one.")
    copy.roots += (
        copy.outside(Path(name))
        for name in (*release.pipelines, *release.label_maps)
        if name not in {e.name for e in release.exports}
    )
    best = release.exports[0]
    for file in (best.model, *release.supporting.values()) if best.model.problem else ():
        if file.problem and file.problem.cause is Cause.CONVERTER_INPUT:
            return reexport.make_runnable_source(current, file)
    if best.model.problem:
        finding = best.model.problem.finding(best.name)
        raise CannotError(f"{best.name} cannot be its source. {finding.message} {finding.fix}")
    if sides and sides != best.detector.input.network_size:
        return reexport.make_source_of_size(current, best, sides)
    copy.reference = copy.outside(Path(best.name))
    return current.session.models.open(Task(release.request, mounts=release.mounts))[0].cases[0]


def _parse_size(text: str, request: Request) -> Size:
    sides = re.fullmatch(r"([1-9]\d{0,5})x([1-9]\d{0,5})", str(text).lower())
    if sides is None or max(map(int, sides.groups())) > limits.INPUT_SIDE:
        raise UsageError(f"--size takes a width and a height, as in 320x240, not {text!r}.")
    if request.max_map_drop is not None:
        raise UsageError(
            "--max-map-drop cannot be given with --size, since it would miss what the size costs. "
            "Export first, and then give --max-map-drop to `ssdgate check` with both files."
        )
    return int(sides[2]), int(sides[1])


def require_targets_to_take(kind: str, wanted: Sequence[str], release: Release) -> None:
    file_format = kinds()[kind]
    assert file_format.tools
    for target in release.request.targets:
        if host := hosts().get(target.name):
            precision = file_format.tools.kinds[kind].precision
            takes = host in file_format.hosts and host.precision in (None, precision)
            advice = f"Ask for {host.kind}."
        else:
            is_opencv = target.name == opencv.NAME
            formats = opencv.FORMATS if is_opencv else runtimes()[target.name].formats
            takes = any(kinds()[k].format in formats for k in wanted)
            advice = "Drop the target, or ask for a kind that it can run."
        if not takes:
            raise CannotError(f"{target} does not take {kind}. {advice}")


def nothing_written(refused: dict[str, str]) -> Repairs:
    left = tuple(Unrepaired(kind, None, reason) for kind, reason in refused.items())
    return Repairs(**structs.asdict(NO_REPORT), changes=(), unrepaired=left)
