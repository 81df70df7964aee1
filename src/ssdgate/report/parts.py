"""Merges the parts of a report, which each test sends as plain data, also from xdist workers."""

from dataclasses import dataclass, field

import msgspec
from msgspec.structs import asdict, replace

from ssdgate.base.findings import Check, Finding, Outcome
from ssdgate.report.model import ArtifactEntry, Report, verdict_of
from ssdgate.report.pictures import Exhibit


class Overview(msgspec.Struct):
    report: Report  # with no findings yet
    tests: int  # the number of tests in all groups
    waivers: tuple[str, ...]
    strict: bool


class Part(msgspec.Struct, kw_only=True):
    release: int
    group: int = 0  # of related models
    test: int  # its index in pytest's collection
    findings: tuple[Finding, ...]
    overview: Overview | None = None  # each process sends it once
    artifact: tuple[int, ArtifactEntry] | None = None
    exhibit: Exhibit | None = None


@dataclass
class Merged:
    """The parts of one release."""

    parts: list[Part] = field(default_factory=list)

    def report(self) -> Report:
        overview = self._overview
        artifacts = {
            (part.group, position): entry
            for part in self.parts
            if part.overview
            for position, entry in enumerate(part.overview.report.artifacts)
        }
        for group, (position, entry) in ((p.group, p.artifact) for p in self.parts if p.artifact):
            # Its latency and its accuracy may have been measured by different workers.
            known = {key: value for key, value in asdict(entry).items() if value not in (None, {})}
            artifacts[group, position] = replace(artifacts[group, position], **known)
        in_order = sorted(self.parts, key=lambda part: part.test)
        findings = [*dict.fromkeys(finding for part in in_order for finding in part.findings)]
        findings += [*self._missing_results(), *self.stale_waivers()]
        return replace(
            overview.report,
            verdict=verdict_of(findings),
            artifacts=tuple(artifacts[place] for place in sorted(artifacts)),
            findings=tuple(findings),
        )

    def exhibits(self) -> list[Exhibit]:
        merged: dict[tuple[str, str | None], Exhibit] = {}
        for exhibit in (part.exhibit for part in self.parts if part.exhibit):
            key = exhibit.artifact, exhibit.command
            known = {name: value for name, value in asdict(exhibit).items() if value}
            merged[key] = replace(merged.get(key, exhibit), **known)
        return list(merged.values())

    def stale_waivers(self) -> list[Finding]:
        overview = self._overview
        used = {finding.waiver for part in self.parts for finding in part.findings}
        outcome = Outcome.FAIL if overview.strict else Outcome.WARN
        message = "A waiver matches nothing ({})."
        return [
            Finding(Check.EVIDENCE, None, outcome, message.format(waiver), fix="Delete it.")
            for waiver in overview.waivers
            if waiver not in used and not self._missing_results()
        ]

    @property
    def _overview(self) -> Overview:
        overviews = {part.group: part.overview for part in self.parts if part.overview}
        return overviews[min(overviews)]

    def _missing_results(self) -> list[Finding]:
        reported, tests = len({part.test for part in self.parts}), self._overview.tests
        message = f"Only {reported} of its {tests} tests gave a result."
        fix = "Run them all, with no -k, -x or --deselect."
        finding = Finding(Check.EVIDENCE, None, Outcome.INCONCLUSIVE, message, fix=fix)
        return [finding] if reported < tests else []
