"""`ssdgate check`."""

import argparse
import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

from ssdgate.base.findings import Check, Outcome
from ssdgate.base.wording import command_line, printable
from ssdgate.cli import common
from ssdgate.gate import child
from ssdgate.gate.options import REPORT_FORMS, add_check_options, request_from
from ssdgate.release.request import Request
from ssdgate.report import files, terminal
from ssdgate.report.model import Report, exit_code


def register(commands: Any) -> None:
    add = common.add_command(commands, check).add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
    add_check_options(add)
    add("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")
    add("--verbose", action="store_true", help="show pytest's own output too")


def check(options: argparse.Namespace) -> int:
    """say whether a release's exports are valid and agree"""
    request = request_from(options, options.paths, Path.cwd())
    wanted = {form: path for form in (*REPORT_FORMS, "junit") if (path := getattr(options, form))}
    inputs = (
        *request.paths,
        request.annotations,
        request.reference,
        request.baseline,
        request.config,
    )
    files.require_distinct(wanted)
    for path in wanted.values():
        files.clear(path, inputs)
    with common.progress("Reading the release") as advance:
        results = child.run_suites([request], advance)
    if options.verbose:
        print(*map(printable, results.log.splitlines()), sep="\n", file=sys.stderr)
    (report,) = results.reports
    for form, path in wanted.items():
        if form == "junit":
            files.write(path, results.junit)
        else:
            files.write_report(path, form, report, results.exhibits)
    terminal.show(report, common.console())
    if report.verdict == "fail":
        _suggest_a_repair(request, report)
    return exit_code(report.verdict)


def _suggest_a_repair(request: Request, report: Report) -> None:
    from ssdgate.repair.planner import is_fixable  # it loads every format

    if is_fixable(report, strict=request.strict):
        names = (Path(f"fixed-{n}".removesuffix("-1")) for n in count(1))
        out = next(name for name in names if not os.path.lexists(name))
        given = {n: getattr(request, n) for n in ("images", "reference", "config", "replay")}
        more = [f"--runtime={runtime.name}={runtime.command}" for runtime in request.runtimes]
        if any(f.check is Check.FUZZ and f.outcome is Outcome.FAIL for f in report.findings):
            more += [f"--fuzz={request.fuzz}", f"--seed={request.seed}"]
        common.say(f"To repair it:\n{command_line('fix', request.paths, *more, **given, out=out)}")
