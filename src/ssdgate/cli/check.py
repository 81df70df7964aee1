"""`ssdgate check`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate import gate
from ssdgate.cli import common
from ssdgate.report import files, terminal
from ssdgate.report.model import exit_code
from ssdgate.request import DEFAULT_FUZZ, Request, milliseconds, whole_number


def register(commands: Any) -> None:
    parser = common.add_command(commands, check)
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
    add("--images", type=Path, metavar="DIR", help="your images (default: generated scenes)")
    add("--reference", type=Path, metavar="FILE", help="the model that the others must agree with")
    add("--config", type=Path, metavar="FILE", help="default: ssdgate.toml in the release")
    add("--max-latency-ms", type=milliseconds, metavar="N", help="budget for one image")
    add(
        "--fuzz",
        type=whole_number,
        default=DEFAULT_FUZZ,
        metavar="N",
        help="scenes to draw for each model (default: %(default)s)",
    )
    add("--strict", action="store_true", help="fail on warnings")
    common.add_runtime_option(parser)
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")
    add("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")


def check(options: argparse.Namespace) -> int:
    """say whether a release's exports are valid and agree"""
    for path in filter(None, (options.json, options.junit)):
        files.clear(path)
    request = Request(
        paths=tuple(options.paths),
        images=options.images,
        reference=options.reference,
        config=options.config,
        max_latency_ms=options.max_latency_ms,
        fuzz=options.fuzz,
        strict=options.strict,
        runtimes=tuple(options.runtime),
        base=Path.cwd(),
    )
    with common.progress("Reading the release") as advance:
        results = gate.run_suites([request], advance)
    (report,) = results.reports
    if options.json:
        files.write_json(options.json, report)
    if options.junit:
        files.write(options.junit, results.junit)
    terminal.show(report, common.console())
    return exit_code(report.verdict)
