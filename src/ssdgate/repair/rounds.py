"""One round of repairs: the copy as it now is, and the gate's report on it."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from ssdgate.base.findings import Check, Finding, Outcome
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.detector import Detector
from ssdgate.release.release import Release
from ssdgate.repair.calibration import Calibration
from ssdgate.repair.log import AppliedRepair, RepairLog
from ssdgate.repair.session import RepairSession
from ssdgate.repair.working_copy import WorkingCopy
from ssdgate.report.model import Report

_ON_SCENES = (
    "It was calibrated on generated scenes, which say little of your images. Give --images a "
    "folder of 60 or more."
)


@dataclass
class RepairRound:
    session: RepairSession
    copy: WorkingCopy
    log: RepairLog
    report: Report

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return self.session.evaluator.open(self.copy.task)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {
            s.name: s
            for evaluation in reversed(self.evaluations)
            for s in reversed(evaluation.cases)
        }

    @property
    def release(self) -> Release:
        return self.evaluations[0].release

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.half_of(self.copy.given.images)

    def sources(self, beside: Case | Evaluation) -> list[Case]:
        """The reference, and what agrees with it. A target's demands do not matter here."""
        found = [f for f in self.report.findings if f.check not in (Check.TARGET, Check.MO_CONFIG)]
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
            description += f" It was calibrated on {self.calibration}."
            caveat = caveat or ("" if self.calibration.images else _ON_SCENES)
        renamed = finding and structs.replace(finding, artifact=name)
        self.log.applied[name].append(
            AppliedRepair(renamed, action, description, calibrated, caveat)
        )
