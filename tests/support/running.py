"""Ways to run the gate, and to read its reports."""

import json
import os
import shutil
import subprocess
import sys

import msgspec

from ssdgate.base.environment import child_environment
from ssdgate.cli import main
from ssdgate.gate import child
from ssdgate.release.request import Request
from ssdgate.report.inspection import Inspection
from ssdgate.report.model import Report, exit_code

COMMAND = [sys.executable, "-m", "ssdgate"]


def ssdgate(*arguments, cwd=None, env=None):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=400,
    )


def inspect(tmp_path, *paths):
    code = main(["inspect", *map(str, paths), "--json", str(tmp_path / "report.json")])
    report = json.loads((tmp_path / "report.json").read_text("utf-8"))
    return code, [finding for finding in report["findings"] if finding["outcome"] == "fail"]


def inspected(tmp_path, *arguments):
    """Run `ssdgate inspect`, and return its report."""
    (path := tmp_path / "report.json").unlink(missing_ok=True)
    code = main(["inspect", *map(str, arguments), "--json", str(path)])
    report = msgspec.json.decode(path.read_bytes(), type=Inspection)
    assert code == exit_code(report.verdict)
    return report


def request(*paths, fuzz=0, **options):
    return Request(paths=paths, fuzz=fuzz, **options)


def check_all(requests):
    """What `ssdgate check` does, for many releases in one child, so that runtimes load once."""
    results = child.run_suites(list(requests.values()))
    return dict(zip(requests, results.reports, strict=True))


def read_report(path):
    return msgspec.json.decode(path.read_bytes(), type=Report)


def findings(report, outcome=None, *, check=None, artifact=""):
    return [
        finding
        for finding in report.findings
        if outcome in (None, finding.outcome)
        and check in (None, finding.check)
        and artifact in (finding.artifact or "")
    ]


def failed_checks(report):
    return {finding.check for finding in findings(report, "fail")}


def causes(report, outcome="fail"):
    return {finding.cause for finding in findings(report, outcome)}


_RUN_SNIPPETS = """
import json, sys
found = {}
for artifact in json.load(open("report.json"))["artifacts"]:
    if artifact["snippet"]:
        exec(artifact["snippet"], scope := {})
        if "ids" in scope:
            found[artifact["path"]] = [scope[name].tolist() for name in ("ids", "scores", "boxes")]
json.dump(found, open("found.json", "w"))
"""


def run_snippets(tmp_path, photo):
    """Those that `inspect` last wrote there. Gives each file's ids, scores and boxes."""
    shutil.copy(photo, tmp_path / "photo.jpg")
    command = [sys.executable, "-c", _RUN_SNIPPETS]
    subprocess.run(command, cwd=tmp_path, env=child_environment(), check=True, capture_output=True)
    return json.loads((tmp_path / "found.json").read_text())
