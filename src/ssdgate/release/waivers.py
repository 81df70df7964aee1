"""Failures and warnings that the user has accepted, each for a stated reason."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ssdgate.base.findings import Finding, Outcome
from ssdgate.release.release import Release


def apply_waivers(findings: Iterable[Finding], release: Release) -> Iterator[Finding]:
    """Mark the failures and warnings that a waiver matches. Inconclusive findings stay."""
    for finding in findings:
        path = release.locate(Path(finding.artifact)) if finding.artifact else None
        waivable = finding.outcome in (Outcome.FAIL, Outcome.WARN)
        matching = (
            w
            for w in release.config.waivers_of(path)
            if w.cause in (None, finding.cause) and w.check in (None, finding.check)
        )
        waiver = next(matching, None) if waivable else None
        yield replace(finding, outcome=Outcome.WAIVED, waiver=str(waiver)) if waiver else finding
