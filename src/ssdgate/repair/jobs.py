"""`fix` and `export` from end to end: change the copy, gate it, and go on until nothing helps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from ssdgate.base import remedies
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, ModelError, Outcome
from ssdgate.evaluation.case import Case
from ssdgate.formats.registry import hosts, kinds
from ssdgate.release.opening import open_release
from ssdgate.release.release import Release
from ssdgate.release.request import Request
from ssdgate.repair import anew
from ssdgate.repair.bench import Bench
from ssdgate.repair.destination import claim
from ssdgate.repair.grounds import spare_disputed_files
from ssdgate.repair.ladder import RELEASE, climb
from ssdgate.repair.ledger import Ledger
from ssdgate.repair.losses import changes_of_form
from ssdgate.repair.making import description_of
from ssdgate.repair.proof import doubts_about
from ssdgate.repair.prospects import beyond_repair, is_the_applications
from ssdgate.repair.stage import Stage
from ssdgate.repair.witness import call_a_witness
from ssdgate.repair.workshop import Job, Workshop
from ssdgate.report.model import Images, Report, verdict_of
from ssdgate.report.repairs import Repairs, Unrepaired
from ssdgate.report.snippet import write_snippet

_ROUNDS = 6
_NO_WAY = "No repair answers it. Export it again, or give the model that it was made from too."
NO_REPORT = Report(verdict="fail", images=Images(0, False), artifacts=(), findings=())


def fix(workshop: Workshop, request: Request, out: Path) -> Job[Repairs]:
    stage, ledger = open_stage(workshop, request, out), Ledger()
    stage.copy_the_release()
    first = yield from _gate(workshop, stage, ledger)
    before = {name: _snippet(case) for name, case in first.cases.items()}
    failures = [f for f in first.report.findings if f.outcome is Outcome.FAIL]
    spare_disputed_files(first)  # now, since a witness takes the place of the default reference
    if call_a_witness(first):
        first = _with_failures((yield from _gate(workshop, stage, ledger)), failures)
    bench = yield from _mend(first)
    if _withdraw_failures(bench):
        bench = yield from _gate(workshop, stage, ledger)
    repairs = _conclude(
        _with_failures(bench, _unanswered(bench, failures)), first.report, before, {}
    )
    stage.publish()
    return repairs


def export(workshop: Workshop, request: Request, wanted: Sequence[str], out: Path) -> Job[Repairs]:
    stage, ledger = open_stage(workshop, request, out), Ledger()
    stage.is_a_copy = False
    stage.folder.mkdir()
    bench, refused = Bench(workshop, stage, ledger, NO_REPORT), {}
    try:
        source = _best_source(bench)
    except (CannotError, ModelError) as error:
        return _nothing_written(dict.fromkeys(wanted, str(error)))
    for kind in wanted:
        try:
            _require_targets_to_take(kind, wanted, stage.given)
            anew.add_kind(bench, kind, [source], stage.folder, None)
        except (CannotError, ModelError) as error:
            refused[kind] = str(error)
    if not ledger.deeds:
        return _nothing_written(refused)
    if labels := description_of(source).labels:
        (file := stage.folder / "labelmap.txt").write_text(
            "".join(f"{n}\n" for n in labels), "utf-8"
        )
        stage.add(file)
    bench = yield from _mend((yield from _gate(workshop, stage, ledger)))
    failed = _withdraw_failures(bench)
    refused |= {name: ledger.refusals[name] for name in failed}
    if failed and ledger.deeds:
        bench = yield from _gate(workshop, stage, ledger)
    repairs = _conclude(bench, None, {}, refused)
    if ledger.deeds:
        stage.publish()
    return repairs


def open_stage(workshop: Workshop, request: Request, out: Path) -> Stage:
    destination = workshop.claims.enter_context(claim(request.base / out))
    given = open_release(replace(request, scratch=workshop.new_folder()))
    return Stage(given, out, destination, workshop.new_folder())


def _gate(workshop: Workshop, stage: Stage, ledger: Ledger) -> Job[Bench]:
    """A witness or a source is not shipped, so its targets and its settings do not matter."""
    request = stage.request
    report = yield request

    def matters(finding: Finding) -> bool:
        if not finding.artifact or stage.holds(request.locate(Path(finding.artifact))):
            return True
        of_shipping = finding.check in (Check.TARGET, Check.SIDE_FILES, Check.CONTRACT)
        return not (
            of_shipping
            or finding.cause is Cause.SCORE_THRESHOLD
            or isinstance(finding.remedy, remedies.SetNms)
        )

    findings = tuple(filter(matters, report.findings))
    report = structs.replace(report, findings=findings, verdict=verdict_of(findings))
    return Bench(workshop, stage, ledger, report)


def _with_failures(bench: Bench, failures: Sequence[Finding]) -> Bench:
    """Add earlier failures of files that the last run of the gate no longer fails.

    A file that failed by itself can be merely inconclusive beside a temporary reference, which has
    other tolerances. It is still the same file, so it must be repaired or reported.
    """
    report = bench.report
    failing = {finding.artifact for finding in report.findings if finding.outcome is Outcome.FAIL}
    if not (lost := [finding for finding in failures if finding.artifact not in failing]):
        return bench
    findings = (*report.findings, *lost)
    return replace(bench, report=structs.replace(report, findings=findings, verdict="fail"))


def _unanswered(bench: Bench, failures: Sequence[Finding]) -> list[Finding]:
    """Return the failures of files that are unchanged, and that no other repair has cleared."""
    deeds = bench.ledger.deeds
    unsure = {f.artifact for f in bench.report.findings if f.outcome is Outcome.INCONCLUSIVE}
    return [f for f in failures if not deeds or (f.artifact in unsure - {None, *deeds})]


def _mend(bench: Bench) -> Job[Bench]:
    for _ in range(_ROUNDS):
        if not climb(bench):
            break
        bench = yield from _gate(bench.workshop, bench.stage, bench.ledger)
    return bench


def _withdraw_failures(bench: Bench) -> list[str]:
    """A file that still fails goes back to what it was, or is not written."""
    stage, ledger, withdrawn = bench.stage, bench.ledger, []
    failures = [f for f in bench.report.findings if f.outcome is Outcome.FAIL]
    for finding in (
        f for f in failures if not is_the_applications(f) and f.cause is not Cause.TOO_SLOW
    ):
        name = finding.artifact or ""
        case, deeds = bench.cases.get(name), ledger.deeds.get(name, [])
        if case is None or all(deed.action == "rename" for deed in deeds):
            continue
        artifact = case.export.model
        if name not in ledger.added:
            stage.restore(artifact)
        elif earlier := stage.take_back(artifact):
            ledger.deeds.pop(stage.name_of(earlier), None)
            ledger.refusals[stage.name_of(earlier)] = (
                f"{name} was exported in its stead, and taken back. It failed: {finding.message}"
            )
        tried = " ".join(dict.fromkeys(deed.description for deed in ledger.deeds.pop(name)))
        ledger.refusals[name] = (
            f"This was tried, and taken back: {tried} It still failed: {finding.message} "
            f"{ledger.refusals.get(name, '')}"
        ).strip()
        withdrawn.append(name)
    return withdrawn


def _conclude(
    bench: Bench,
    first: Report | None,
    snippets: dict[str, str | None],
    refused: Mapping[str, str],
) -> Repairs:
    ledger, report = bench.ledger, bench.report
    findings = (*report.findings, *doubts_about(bench))
    for name, deeds in ledger.deeds.items():
        old, new = bench.before_and_after(name)
        if old and new and (changed := " ".join(changes_of_form(old, new))):
            deeds[-1] = replace(deeds[-1], description=f"{deeds[-1].description} {changed}")
    left = [Unrepaired(name, None, reason) for name, reason in refused.items()]
    for finding in (f for f in findings if f.outcome is Outcome.FAIL and f.artifact not in refused):
        name = finding.artifact or RELEASE
        reason = beyond_repair(finding) or ledger.refusals.get(name, _NO_WAY)
        left.append(Unrepaired(name, finding.cause, reason))
    fields: dict[str, Any] = structs.asdict(report) | {
        "findings": findings,
        "verdict": "fail" if left else verdict_of(findings),
    }
    return Repairs(
        **fields,
        changes=tuple(ledger.changes(first, report)),
        unrepaired=tuple(dict.fromkeys(left)),
        snippets=dict(_new_snippets(bench, snippets)) if first or ledger.deeds else {},
    )


def _new_snippets(bench: Bench, before: dict[str, str | None]) -> Iterator[tuple[str, str]]:
    for name, case in bench.cases.items():
        findings = [f for f in bench.report.findings if f.artifact == name]
        misused = any(f.outcome is Outcome.FAIL and is_the_applications(f) for f in findings)
        snippet = _snippet(case, findings) if misused or name in bench.ledger.deeds else None
        if snippet and (misused or snippet != before.get(name)):
            yield name, snippet


def _snippet(case: Case, findings: Sequence[Finding] = ()) -> str | None:
    if case.export.known_spec is None:
        return None
    return write_snippet(anew.as_corrected(case.export, findings), case.evaluation.release)


def _best_source(bench: Bench) -> Case:
    """It becomes the reference, with the configs that say how it is fed and decoded."""
    stage, release = bench.stage, bench.stage.given
    if len(release.parts) > 1:
        firsts = ", ".join(part.exports[0].name for part in release.parts)
        raise CannotError(f"These are unrelated models: {firsts}. Name one.")
    stage.roots += (
        stage.outside(Path(name))
        for name in (*release.pipelines, *release.label_maps)
        if name not in {e.name for e in release.exports}
    )
    best = release.exports[0]
    for file in (best.model, *release.supporting.values()) if best.model.problem else ():
        if file.problem and file.problem.cause is Cause.CONVERTER_INPUT:
            return anew.stand_in_for(bench, file)
    if best.model.problem:
        finding = best.model.problem.finding(best.name)
        raise CannotError(f"{best.name} cannot be its source. {finding.message} {finding.fix}")
    stage.reference = stage.outside(Path(best.name))
    return bench.workshop.session.open(release.request)[0].cases[0]


def _require_targets_to_take(kind: str, wanted: Sequence[str], release: Release) -> None:
    file_format = kinds()[kind]
    assert file_format.tools
    for target in release.request.targets:
        if host := hosts().get(target.name):
            precision = file_format.tools.kinds[kind][1].precision
            takes = host in file_format.hosts and host.precision in (None, precision)
            advice = f"Ask for {host.kind}."
        else:
            runtimes = (kinds()[other].runtime for other in wanted)
            takes = any(runtime and runtime.name == target.name for runtime in runtimes)
            advice = "Drop the target, or ask for a kind that it runs."
        if not takes:
            raise CannotError(f"{target} does not take {kind}. {advice}")


def _nothing_written(refused: dict[str, str]) -> Repairs:
    left = tuple(Unrepaired(kind, None, reason) for kind, reason in refused.items())
    return Repairs(**structs.asdict(NO_REPORT), changes=(), unrepaired=left)
