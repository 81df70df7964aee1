"""Turns a check's answer into the result of a pytest test."""

import re
import warnings

import pytest
from msgspec.structs import replace

from ssdgate.base.errors import GateWarning
from ssdgate.base.findings import Check, Finding, Outcome
from ssdgate.base.wording import printable
from ssdgate.checks.answers import Answer, NotRun
from ssdgate.release.defects import Defect
from ssdgate.release.release import Export, Release
from ssdgate.release.waivers import apply_waivers


def final_findings(answer: Answer, export: Export | None, release: Release) -> list[Finding]:
    """Return the findings as they are reported, after known defects, waivers and --strict."""
    if isinstance(answer, NotRun):
        return []
    findings = list(answer)
    if export:
        own = (
            replace(f, command=export.command) if f.artifact == export.name else f for f in findings
        )
        findings = _expected_to_fail(list(own), export.defect) if export.defect else list(own)
    findings = list(apply_waivers(findings, release))
    if release.request.strict:
        findings = [
            replace(f, outcome=Outcome.FAIL) if f.outcome is Outcome.WARN else f for f in findings
        ]
    return findings


def end_test(answer: Answer, findings: list[Finding]) -> None:
    """Skip, warn, fail or xfail the test. An inconclusive finding is not a pass, so it fails."""
    __tracebackhide__ = True
    if isinstance(answer, NotRun):
        pytest.skip(answer.reason)
    for finding in findings:
        if finding.outcome is Outcome.WARN:
            warnings.warn(printable(finding), GateWarning, stacklevel=2)
    if failures := [f for f in findings if f.outcome in (Outcome.INCONCLUSIVE, Outcome.FAIL)]:
        pytest.fail("\n".join(map(printable, failures)), pytrace=False)
    if waived := [f for f in findings if f.outcome is Outcome.WAIVED]:
        pytest.xfail(printable(waived[0].waiver or waived[0].message))


def _expected_to_fail(findings: list[Finding], defect: Defect) -> list[Finding]:
    """Apply a known defect as a strict xfail: the export must fail, and in the known way."""
    first = findings[0]
    if first.outcome is Outcome.FAIL and re.search(defect.symptom, first.message):
        message = f"A known defect: {defect.cause}"
        return [replace(first, outcome=Outcome.WAIVED, message=message, fix=defect.workaround)]
    if first.check is Check.GOLDEN and first.outcome is Outcome.PASS:
        message = f"A known defect is gone: {defect.cause}"
        fix = "Narrow its versions in generators/known_defects.toml."
        return [replace(first, outcome=Outcome.FAIL, message=message, fix=fix)]
    return findings
