"""One round of repairs: the working copy as it is now, and the report on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from ssdgate.base.findings import Check, Finding, Outcome
from ssdgate.base.remedies import action_of
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.detector import Detector
from ssdgate.formats.edits import Edit
from ssdgate.formats.model_file import Host
from ssdgate.formats.registry import hosts
from ssdgate.release.release import Release
from ssdgate.release.request import Target
from ssdgate.repair.calibration import Calibration
from ssdgate.repair.log import AppliedRepair, RepairLog
from ssdgate.repair.session import RepairSession
from ssdgate.repair.working_copy import WorkingCopy
from ssdgate.report.model import Report

_ON_SCENES = (
    "It was calibrated on generated scenes, which may be unlike your images. Give --images a "
    "folder of 60 or more."
)
# A model that fails only these checks still computes the right outputs.
_NOT_ABOUT_OUTPUTS = (Check.TARGET, Check.MO_CONFIG, Check.BASELINE, Check.LATENCY)


@dataclass
class RepairRound:
    session: RepairSession
    copy: WorkingCopy
    log: RepairLog
    report: Report

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return self.session.models.open(self.copy.task)

    @cached_property
    def cases(self) -> dict[str, Case]:
        cases = [case for evaluation in self.evaluations for case in evaluation.cases]
        return {case.name: case for case in reversed(cases)}  # each file on its first runtime

    @property
    def release(self) -> Release:
        return self.evaluations[0].release

    @property
    def hosts(self) -> dict[Target, Host]:
        """The targets that are devices or host libraries, and not versions of a runtime."""
        return {t: hosts()[t.name] for t in self.release.targets if t.name in hosts()}

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.half_of(self.copy.given.images)

    def fails(self, finding: Finding) -> bool:
        """Return whether this is a failure, or a warning under --strict."""
        strict = self.copy.given.request.strict
        return finding.outcome is Outcome.FAIL or (strict and finding.outcome is Outcome.WARN)

    def sources(self, beside: Case | Evaluation) -> list[Case]:
        """Return the reference and the files that agree with it, as sources for a new export."""
        found = [f for f in self.report.findings if f.check not in _NOT_ABOUT_OUTPUTS]
        broken = {f.artifact for f in found if f.outcome is Outcome.FAIL}
        valid = {f.artifact for f in found if (f.check, f.outcome) == (Check.HEADS, Outcome.PASS)}
        valid |= {entry.path for entry in self.report.artifacts if entry.role == "reference"}
        return [case for case in beside.same_network if case.name in valid - broken]

    def before_and_after(self, name: str) -> tuple[Detector | None, Detector | None]:
        """Return a model as the user gave it and as it is now. Either is None if unreadable."""
        if (case := self.cases.get(name)) is None:
            return None, None
        model = case.export.model
        original = None if name in self.log.added else self.copy.originals.get(model.path)
        given = (e.model for e in self.copy.given.exports if e.model.path == original)
        return next((old.detector for old in given), None), model.detector

    def record(
        self,
        name: str,
        finding: Finding | None,
        action: str,
        description: str,
        *,
        calibrated: bool = False,
        caveat: str = "",
    ) -> None:
        if calibrated:
            self.copy.calibration_images = self.calibration.used
            description += f" {self.calibration}"
            caveat = caveat or ("" if self.calibration.images else _ON_SCENES)
        renamed = finding and structs.replace(finding, artifact=name)
        self.log.applied[name].append(
            AppliedRepair(renamed, action, description, calibrated, caveat)
        )
        self.log.recorded += 1


@dataclass(frozen=True)
class Fault:
    """A file of the working copy, with the findings that one repair is to resolve."""

    current: RepairRound
    name: str
    findings: Sequence[Finding]

    @property
    def finding(self) -> Finding:
        return self.findings[0]

    @property
    def case(self) -> Case:
        return self.current.cases[self.name]

    @property
    def path(self) -> Path:
        return self.current.copy.task.locate(Path(self.name))

    def patch(self, edit: Edit) -> Any:
        model = self.case.export.model
        return self.current.session.patch(model.file_format, model.path, edit)

    def record(self, description: str, action: str = "") -> None:
        action = action or action_of(self.finding.remedy)
        self.current.record(self.name, self.finding, action, description)
