"""The result of a run. As JSON it is a stored format: add fields, never change or remove one."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from ssdgate import __version__
from ssdgate.base.errors import ExitCode
from ssdgate.base.findings import Finding, Outcome, worst

Verdict = Literal["pass", "fail", "inconclusive"]


class Term(msgspec.Struct, frozen=True):
    value: str
    source: str

    @property
    def text(self) -> str:
        return "normalized to 0..1" if self.value == "shares" else self.value


class Accuracy(msgspec.Struct, frozen=True):
    map: float
    per_class: dict[int, float]
    images: int
    objects: int
    reference_map: float | None = None  # the reference's mAP with this file's NMS settings


class ConfidentDetections(msgspec.Struct, frozen=True):
    """The detections with a score of 0.5 or more, in the first 100 images."""

    count: int
    images: int
    images_with_any: int


class ArtifactEntry(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    format: str
    sha256: str
    role: Literal["reference", "export", "supporting", "excluded", "application"]
    command: str | None = None
    precision: str | None = None
    runtime: dict[str, str] = {}
    contract: dict[str, Term] = {}
    size_bytes: int = 0
    latency_ms: float | None = None  # the median
    latency_p90_ms: float | None = None
    load_ms: float | None = None
    accuracy: Accuracy | None = None
    score_error: float | None = None  # against the reference, before NMS
    box_error: float | None = None
    confident: ConfidentDetections | None = None
    group: int = 0  # each group of related models has its own reference
    labels: dict[int, str] | None = None  # for groups after the first, which has the report's


class Images(msgspec.Struct, frozen=True):
    count: int
    generated: bool
    unreadable: tuple[str, ...] = ()


class Report(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    ssdgate: str = __version__
    verdict: Verdict
    images: Images
    artifacts: tuple[ArtifactEntry, ...]
    findings: tuple[Finding, ...]
    labels: dict[int, str] = {}  # by class, from 0


def exit_code(verdict: Verdict) -> ExitCode:
    return ExitCode[verdict.upper()]


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    outcome = worst(finding.outcome for finding in findings)
    if outcome is Outcome.FAIL:
        return "fail"
    return "pass" if outcome in (Outcome.PASS, Outcome.WARN, Outcome.WAIVED) else "inconclusive"
