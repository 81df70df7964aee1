"""What was done to each file, and what could not be, until the gate has had the last word."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ssdgate.base.findings import Cause, Finding
from ssdgate.report.model import Report, Term
from ssdgate.report.repairs import Change

_BOX_CAUSES = (Cause.ANCHORS, Cause.BOX_CODER, Cause.BOX_ORDER)
_SETTING_CAUSES = (Cause.NMS_MODE, Cause.SCORE_THRESHOLD, Cause.DETECTION_CAP)


@dataclass(frozen=True)
class AppliedRepair:
    finding: Finding | None  # None: it was asked for
    action: str
    description: str
    calibrated: bool = False
    caveat: str = ""  # why no verdict of the gate's can prove it


@dataclass
class RepairLog:
    """All by the name of a file."""

    applied: dict[str, list[AppliedRepair]] = field(default_factory=lambda: defaultdict(list))
    added: set[str] = field(default_factory=set)  # which the user's release did not have
    disputed: set[str] = field(default_factory=set)  # since the reference may be the wrong one
    tried: set[tuple[str, object]] = field(default_factory=set)
    refusals: dict[str, str] = field(default_factory=dict)  # the latest of each

    def is_new(self, name: str, step: object) -> bool:
        """Each step is tried once."""
        new = (name, step) not in self.tried
        self.tried.add((name, step))
        return new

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
    cause = finding.cause if finding else None
    if finding and cause in _SETTING_CAUSES:
        # A setting that costs nothing has no cause.
        alike = (f for f in after.findings if (f.artifact, f.measure) == (name, finding.measure))
        now = max((f.measured or 0.0 for f in alike if f.cause in (None, cause)), default=None)
        return finding.measure, finding.measured, now

    def error(report: Report | None) -> float | None:
        entries = (entry for entry in (report.artifacts if report else ()) if entry.path == name)
        return next((e.box_error if cause in _BOX_CAUSES else e.score_error for e in entries), None)

    def normalizations(report: Report | None) -> list[Term | None]:
        entries = report.artifacts if report else ()
        return [e.contract.get("normalization") for e in entries if e.role == "reference"]

    # A wrong range can have set how the reference was fed, and then agreeing with it meant nothing.
    if [term and term.value for term in normalizations(before)] != [
        term and term.value for term in normalizations(after)
    ]:
        before = None
    return "box error" if cause in _BOX_CAUSES else "score error", error(before), error(after)
