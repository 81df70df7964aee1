"""Repairs every planted fault with the goldens hidden, and then holds each result to them."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from generators.faults.table import gate, name_of, over_the_catalogue
from ssdgate.base.errors import ExitCode
from ssdgate.base.findings import Check, Outcome
from ssdgate.release.golden import read_manifest
from ssdgate.release.request import Request
from ssdgate.repair import jobs
from ssdgate.repair.workshop import open_workshop
from ssdgate.report.model import Report
from ssdgate.report.repairs import Repairs

_GOLDEN = "golden.json"
_GRADES = {"pass": "proved", "inconclusive": "unproved", "fail": "not repaired"}
_REJECTED = "PROVED, BUT REJECTED BY THE GOLDENS"


def run_repairs(models: Sequence[str], seeds: Sequence[int], keep: Path | None) -> ExitCode:
    grades: Counter[str] = Counter()
    results = over_the_catalogue(models, seeds, keep, _repair)
    for (model, seed, case), (repairs, report) in results.items():
        rejected = repairs.verdict == "pass" and not _has_the_goldens(report)
        grade = _REJECTED if rejected else _GRADES[repairs.verdict]
        grades[grade] += bool(case) or rejected
        how = ", ".join(dict.fromkeys(change.action for change in repairs.changes))
        print(f"{model} {seed}  {name_of(case):<36}{grade:<14}{how}")
        for finding in (f for f in report.findings if rejected and f.outcome is not Outcome.PASS):
            print(f"  {finding}")
    counts = (f"{grades[grade]} {grade.lower()}" for grade in (*_GRADES.values(), _REJECTED))
    print(f"Of {grades.total()} faults: {', '.join(counts)}.")
    return ExitCode.FAIL if grades[_REJECTED] else ExitCode.PASS


def _has_the_goldens(report: Report) -> bool:
    """Every file that runs."""
    golden = {(f.artifact, f.outcome) for f in report.findings if f.check is Check.GOLDEN}
    return golden >= {(entry.path, Outcome.PASS) for entry in report.artifacts if entry.contract}


def _offered(folder: Path) -> tuple[Path, ...]:
    """A training graph that is not named would be taken for a supporting file."""
    return folder, *(folder / export.file for export in read_manifest(folder).exports)


def _repair(folders: list[Path]) -> list[tuple[Repairs, Report]]:
    outs = [folder.with_name(f"{folder.name}, repaired") for folder in folders]
    for folder in folders:
        (folder / _GOLDEN).rename(folder / f".{_GOLDEN}")
    with open_workshop() as workshop:
        requests = (Request(paths=_offered(f), images=f / "images", fuzz=0) for f in folders)
        done = workshop.run([jobs.fix(workshop, *job) for job in zip(requests, outs, strict=True)])
    for folder, out in zip(folders, outs, strict=True):
        shutil.copy((folder / f".{_GOLDEN}").rename(folder / _GOLDEN), out)
    return [*zip(done, gate(outs), strict=True)]
