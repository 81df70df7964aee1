"""What was done to each file, and what could not be, until the gate has had the last word."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ssdgate.base.findings import Cause, Finding
from ssdgate.report.model import Report, Term
from ssdgate.report.repairs import Change

_OF_BOXES = (Cause.ANCHORS, Cause.BOX_CODER, Cause.BOX_ORDER)
_OF_SETTINGS = (Cause.NMS_MODE, Cause.SCORE_THRESHOLD, Cause.DETECTION_CAP)


@dataclass(frozen=True)
class Deed:
    finding: Finding | None  # None: it was asked for
    action: str
    description: str
    calibrated: bool = False
    doubt: str = ""  # why no verdict of the gate's can prove it


@dataclass
class Ledger:
    """All by the name of a file."""

    deeds: dict[str, list[Deed]] = field(default_factory=lambda: defaultdict(list))
    added: set[str] = field(default_factory=set)  # which the user's release did not have
    spared: set[str] = field(default_factory=set)  # since the reference may be the wrong one
    tried: set[tuple[str, object]] = field(default_factory=set)
    refusals: dict[str, str] = field(default_factory=dict)  # the latest of each

    def is_new(self, name: str, step: object) -> bool:
        """Each step is tried once."""
        new = (name, step) not in self.tried
        self.tried.add((name, step))
        return new

    def changes(self, before: Report | None, after: Report) -> Iterator[Change]:
        for name, deeds in self.deeds.items():
            for deed in deeds:
                measure, was, now = _figures(name, deed.finding, before, after)
                yield Change(
                    artifact=name,
                    cause=deed.finding.cause if deed.finding else None,
                    action=deed.action,
                    before=was,
                    after=now,
                    measure=None if now is None else measure,
                    description=deed.description,
                )


def _figures(
    name: str, finding: Finding | None, before: Report | None, after: Report
) -> tuple[str | None, float | None, float | None]:
    cause = finding.cause if finding else None
    if finding and cause in _OF_SETTINGS:
        # A setting that costs nothing has no cause.
        alike = (f for f in after.findings if (f.artifact, f.measure) == (name, finding.measure))
        now = max((f.measured or 0.0 for f in alike if f.cause in (None, cause)), default=None)
        return finding.measure, finding.measured, now

    def error(report: Report | None) -> float | None:
        entries = (entry for entry in (report.artifacts if report else ()) if entry.path == name)
        return next((e.box_error if cause in _OF_BOXES else e.score_error for e in entries), None)

    def feeds(report: Report | None) -> list[Term | None]:
        entries = report.artifacts if report else ()
        return [e.contract.get("normalization") for e in entries if e.role == "reference"]

    # A wrong range can have set how the reference was fed, and then agreeing with it meant nothing.
    if [term and term.value for term in feeds(before)] != [
        term and term.value for term in feeds(after)
    ]:
        before = None
    return "box error" if cause in _OF_BOXES else "score error", error(before), error(after)
