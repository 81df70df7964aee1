"""`export --best`: builds each kind, checks them on the same images, and writes only the best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Check, Finding, ModelError, Outcome
from ssdgate.base.tolerances import SAME_MAP
from ssdgate.checks.budget import MEASURES
from ssdgate.evaluation.case import Case
from ssdgate.formats.registry import kinds
from ssdgate.gate.child import OnProgress, Progress
from ssdgate.release.request import Request
from ssdgate.repair import conversion, jobs, reexport
from ssdgate.repair.log import RepairLog
from ssdgate.repair.patches import move_layers_to_float
from ssdgate.repair.planner import apply_next_repairs
from ssdgate.repair.rounds import RepairRound
from ssdgate.repair.session import Job, RepairSession
from ssdgate.repair.working_copy import WorkingCopy
from ssdgate.report.model import Report, verdict_of
from ssdgate.report.repairs import Best, Candidate, Criteria, Repairs

_FLOAT_SHARE, _FLOAT_STEPS = 1 / 6, 3  # each step moves this share of the layers to float
_REPAIR_ROUNDS = 4
# A file that fails these is not exact enough. The search answers that itself, step by step.
_OF_EXACTNESS = (Check.ACCURACY, Check.HEADS, Check.PARTS, Check.TWIN, Check.DETECTIONS)


@dataclass
class Steps:
    """Passes progress on, under the name of the search's current step."""

    on_progress: OnProgress | None
    current: str = ""

    def __call__(self, event: Progress) -> None:
        if self.on_progress:
            self.on_progress(event._replace(stage=f"{self.current} {event.stage}".strip()))


@dataclass(eq=False)
class _File:
    """A file of the working copy. Each time that it is changed, it becomes another candidate."""

    kind: str
    path: Path
    name: str
    candidates: list[Candidate] = field(default_factory=list)
    inexact: bool = False  # whether more layers in float might make it acceptable

    @property
    def latest(self) -> Candidate:
        return self.candidates[-1]


def export_best(
    session: RepairSession,
    request: Request,
    *,
    wanted: Sequence[str],
    out: Path,
    best: Best,
    steps: Steps,
    size: str | None = None,
) -> Job[Repairs]:
    """Write the best acceptable file. With no `wanted` kinds, all that are possible are tried."""
    start = jobs.start_export(session, request, out)
    search = _Search(session, start.copy, start.log, best, steps)
    search.build(start, wanted, size)
    session.stop_converter()  # the comparison loads every candidate's runtime
    return (yield from search.choose())


@dataclass
class _Search:
    session: RepairSession
    copy: WorkingCopy
    log: RepairLog
    best: Best
    steps: Steps
    files: list[_File] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # the kinds that could not be built

    def choose(self) -> Job[Repairs]:
        if not self.files:
            return jobs.nothing_written(self.refused)
        self.steps.current = "Comparing the candidates."
        current = yield from self._check(self.files, fuzz=False)
        comparison = self._comparison(current.report)
        self._add_candidates(self.files, current.report, 0)
        for step in range(1, _FLOAT_STEPS + 1):
            self.steps.current = f"Keeping layers in float, step {step} of {_FLOAT_STEPS}."
            if changed := [*self._move_layers_to_float(current)]:
                current = yield from self._check(changed, fuzz=False)
                self._add_candidates(changed, current.report, step * _FLOAT_SHARE)
        repairs = yield from self._write_the_best()
        candidates = tuple(candidate for file in self.files for candidate in file.candidates)
        return structs.replace(repairs, candidates=candidates, comparison=comparison)

    def build(self, current: RepairRound, wanted: Sequence[str], size: str | None) -> None:
        try:
            source = jobs.best_source(current, size)
        except (CannotError, ModelError) as error:
            self.refused = dict.fromkeys(wanted or ["any kind"], str(error))
            return
        wanted = wanted or [k for k in kinds() if self._is_possible(k, source)] or [*kinds()]
        for number, kind in enumerate(wanted, 1):
            self.steps.current = f"Building {kind}, {number} of {len(wanted)}."
            try:
                jobs.require_targets_to_take(kind, [kind], self.copy.given)
                path = reexport.add_export(current, kind, [source], self.copy.folder, None)
                self.files.append(_File(kind, path, self.copy.name_of(path)))
            except (CannotError, ModelError) as error:
                self.refused[kind] = str(error)
        if self.files:
            jobs.write_side_files(self.copy, source)

    def _is_possible(self, kind: str, source: Case) -> bool:
        try:
            jobs.require_targets_to_take(kind, [kind], self.copy.given)
            conversion.choose_source(kinds()[kind], [source])
        except CannotError:
            return False
        return True

    def _check(self, files: Sequence[_File], *, fuzz: bool) -> Job[RepairRound]:
        """Check these files alone, and repair what is wrong with them, apart from exactness."""
        copy, given = self.copy, self.copy.given
        for file in self.files:
            copy.drop(file.path)
        for file in files:
            copy.add(file.path)
        if not fuzz:
            copy.given = replace(given, request=replace(given.request, fuzz=0, html=False))
        for rounds_left in reversed(range(_REPAIR_ROUNDS)):
            current = yield from jobs.run_checks(self.session, copy, self.log, complete=True)
            others = tuple(f for f in current.report.findings if f.check not in _OF_EXACTNESS)
            shown = replace(current, report=structs.replace(current.report, findings=others))
            if not (rounds_left and apply_next_repairs(shown)):
                break
        copy.given = given
        return current

    def _add_candidates(self, files: Sequence[_File], report: Report, float_share: float) -> None:
        for file in files:
            entry = next(entry for entry in report.artifacts if entry.path == file.name)
            on_budget = _on_the_budget(report, file.name)
            measured = entry.accuracy.map if entry.accuracy else None
            candidate = Candidate(
                kind=file.kind,
                float_share=float_share,
                bytes=entry.size_bytes,
                latency_ms=entry.latency_ms,
                map=on_budget.measured if on_budget else measured,
            )
            file.candidates.append(candidate)
            self._judge(file, report)

    def _judge(self, file: _File, report: Report) -> None:
        """Give the file's latest candidate its verdict. A fault of the source counts against it."""
        rivals = {other.name for other in self.files if other is not file}
        findings = [finding for finding in report.findings if finding.artifact not in rivals]
        against = [finding for finding in findings if finding.outcome is Outcome.FAIL]
        # A drop that may be noise is still no reason to prefer a file.
        budget = _on_the_budget(report, file.name)
        if budget and (budget.measured or 0) + SAME_MAP < (budget.limit or 0):
            against.append(budget)
        file.inexact = bool(against) and all(f.check in _OF_EXACTNESS for f in against)
        file.candidates[-1] = structs.replace(
            file.latest,
            verdict="fail" if against else verdict_of(findings),
            reason=_reason(against[0], file.name) if against else None,
        )

    def _cost(self, file: _File) -> float:
        cost = file.latest.bytes if self.best == "size" else file.latest.latency_ms
        return math.inf if cost is None else cost

    def _acceptable(self) -> list[_File]:
        return sorted((f for f in self.files if f.latest.verdict != "fail"), key=self._cost)

    def _move_layers_to_float(self, current: RepairRound) -> Iterator[_File]:
        """Change and yield each 8-bit file that is too inexact, but could still be the best."""
        to_beat = min(map(self._cost, self._acceptable()), default=math.inf)
        for file in self.files:
            if file.inexact and self.log.was_calibrated(file.name) and self._cost(file) < to_beat:
                file.inexact = False  # until it is judged again
                try:
                    words = move_layers_to_float(current, current.cases[file.name], _FLOAT_SHARE)
                except (CannotError, ModelError) as error:
                    reason = f"{file.latest.reason} {error}"
                    file.candidates[-1] = structs.replace(file.latest, reason=reason)
                else:
                    current.record(file.name, None, "keep-in-float", words)
                    yield file

    def _write_the_best(self) -> Job[Repairs]:
        """Publish the best file that also passes the complete checks, which include fuzzing."""
        copy, log, calibration_images = self.copy, self.log, self.copy.calibration_images
        for file in self._acceptable():
            self.steps.current = f"Verifying {file.kind}."
            copy.calibration_images = calibration_images if log.was_calibrated(file.name) else ()
            current = yield from self._check([file], fuzz=True)
            self._judge(file, current.report)
            if file.latest.verdict == "fail":
                continue
            for other in (other for other in self.files if other is not file):
                copy.remove([other.path, *kinds()[other.kind].companions(other.path)])
                del log.applied[other.name]
            repairs = jobs.final_report(current, None, {}, {})
            file.candidates[-1] = structs.replace(file.latest, verdict=repairs.verdict, chosen=True)
            copy.publish()
            return structs.replace(repairs, findings=(*repairs.findings, *self._warnings()))
        reasons = {file.kind: file.latest.reason or "" for file in self.files}
        return jobs.nothing_written(reasons | self.refused)

    def _warnings(self) -> Iterator[Finding]:
        for kind, reason in self.refused.items():
            message = f"{kind} could not be built, so it was not compared. {reason}"
            yield Finding(Check.EVIDENCE, None, Outcome.WARN, message)

    def _comparison(self, report: Report) -> Criteria:
        source = next((entry for entry in report.artifacts if entry.role == "reference"), None)
        source_map = source.accuracy.map if source and source.accuracy else None
        budget, truth = self.copy.given.request.max_map_drop, self.copy.given.truth
        for file in self.files:
            if finding := _on_the_budget(report, file.name):
                source_map = (finding.limit or 0) + (budget or 0) / 100
        return Criteria(
            best=self.best,
            images=report.images,
            annotated=truth is not None,
            source_map=source_map,
            max_map_drop=budget,
        )


def _on_the_budget(report: Report, name: str) -> Finding | None:
    return next((f for f in report.findings if f.artifact == name and f.measure in MEASURES), None)


def _reason(finding: Finding, name: str) -> str:
    return (
        finding.message
        if finding.artifact in (name, None)
        else f"{finding.artifact}: {finding.message}"
    )
