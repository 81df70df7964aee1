"""The result of `ssdgate fix` and `ssdgate export`. As JSON it is a stored format."""

from typing import Literal

import msgspec

from ssdgate.base.findings import Cause
from ssdgate.report.model import Images, Report, Verdict

Best = Literal["size", "latency"]


class Change(msgspec.Struct, frozen=True, kw_only=True):
    artifact: str
    cause: Cause | None  # None for a file that `export` was asked for
    action: str
    before: float | None = None
    after: float | None = None
    measure: str | None = None  # the name of what `before` and `after` measure
    description: str

    @property
    def figures(self) -> str:
        if self.after is None or self.measure is None:
            return ""
        same = self.before is None or f"{self.before:.3f}" == f"{self.after:.3f}"
        was = "" if same else f"{self.before:.3f} before, "
        return f"{self.measure.capitalize()}: {was}{self.after:.3f} now."


class Unrepaired(msgspec.Struct, frozen=True):
    artifact: str
    cause: Cause | None
    reason: str


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    """A file that `export --best` built and measured."""

    kind: str
    bytes: int
    latency_ms: float | None
    map: float | None
    chosen: bool = False
    float_share: float = 0.0  # roughly, of the layers of an 8-bit kind
    verdict: Verdict = "inconclusive"
    reason: str | None = None  # why it could not be chosen


class Criteria(msgspec.Struct, frozen=True, kw_only=True):
    """What the candidates were compared by."""

    best: Best
    images: Images
    annotated: bool  # if not, the source's confident detections were the labels
    source_map: float | None
    max_map_drop: float | None


class Repairs(Report, frozen=True, kw_only=True):
    """The report on what was written."""

    changes: tuple[Change, ...]
    unrepaired: tuple[Unrepaired, ...] = ()
    snippets: dict[str, str] = msgspec.field(default_factory=dict)  # for files whose I/O changed
    candidates: tuple[Candidate, ...] = ()
    comparison: Criteria | None = None

    def label_of(self, left: Unrepaired) -> str:
        """Return the heading for a file that still fails, or that `export` did not write."""
        found = {
            (f.artifact or "the release", f.cause) for f in self.findings if f.outcome == "fail"
        }
        return "NOT REPAIRED" if (left.artifact, left.cause) in found else "NOT WRITTEN"
