"""The record of what was done to each file, and of what could not be done."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ssdgate.base.findings import Cause, Finding
from ssdgate.report.model import Report
from ssdgate.report.repairs import Change

RELEASE = "the release"  # the name for findings that concern no single file
_BOX_CAUSES = (Cause.ANCHORS, Cause.BOX_CODER, Cause.BOX_ORDER)
_SETTING_CAUSES = (Cause.NMS_MODE, Cause.SCORE_THRESHOLD, Cause.DETECTION_CAP)


@dataclass(frozen=True)
class AppliedRepair:
    finding: Finding | None  # None if `export` was asked for the file
    action: str
    description: str
    calibrated: bool = False
    caveat: str = ""  # why it is unverified even if it passes every check


@dataclass
class RepairLog:
    """Files are identified by their names in the report."""

    applied: dict[str, list[AppliedRepair]] = field(default_factory=lambda: defaultdict(list))
    added: set[str] = field(default_factory=set)  # files that the user's release did not have
    disputed: set[str] = field(default_factory=set)  # their reference may be the wrong file
    attempts: Counter[object] = field(default_factory=Counter)
    refusals: dict[str, str] = field(default_factory=dict)  # why the latest attempt failed
    recorded: int = 0  # the number of changes so far, including those that were rolled back

    def was_calibrated(self, name: str) -> bool:
        return any(repair.calibrated for repair in self.applied.get(name, ()))

    def changes(self, before: Report | None, after: Report) -> Iterator[Change]:
        for name, applied in self.applied.items():
            for repair in applied:
                measure, was, now = _figures(name, repair.finding, before, after)
                yield Change(
                    artifact=name,
                    cause=repair.finding.cause if repair.finding else None,
                    action=repair.action,
                    before=was,
                    after=now,
                    measure=None if now is None else measure,
                    description=repair.description,
                )


def _figures(
    name: str, finding: Finding | None, before: Report | None, after: Report
) -> tuple[str | None, float | None, float | None]:
    """Return the measure that a repair should improve, and its values before and after."""
    cause = finding.cause if finding else None
    if finding and cause in _SETTING_CAUSES:
        # Once a setting loses no detections, its finding has no cause.
        alike = (f for f in after.findings if (f.artifact, f.measure) == (name, finding.measure))
        now = max((f.measured or 0.0 for f in alike if f.cause in (None, cause)), default=None)
        return finding.measure, finding.measured, now

    def error(report: Report | None) -> float | None:
        entries = (entry for entry in (report.artifacts if report else ()) if entry.path == name)
        return next((e.box_error if cause in _BOX_CAUSES else e.score_error for e in entries), None)

    def normalizations(report: Report | None) -> list[str | None]:
        entries = (e for e in (report.artifacts if report else ()) if e.role == "reference")
        return [t.value if (t := e.contract.get("normalization")) else None for e in entries]

    # If a wrong range decided the reference's normalization, the earlier error means nothing.
    if normalizations(before) != normalizations(after):
        before = None
    return "box error" if cause in _BOX_CAUSES else "score error", error(before), error(after)
