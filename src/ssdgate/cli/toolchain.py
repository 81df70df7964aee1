"""`ssdgate toolchain`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from ssdgate.cli import common
from ssdgate.gate.options import add_options
from ssdgate.report import files
from ssdgate.report.model import exit_code


def register(commands: Any) -> None:
    parser = common.add_command(commands, toolchain)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--keep", type=Path, metavar="DIR", help="write the releases here, and keep them")
    add("--from", type=Path, metavar="DIR", dest="kept", help="only check releases kept earlier")
    parser.add_argument("--force", action="store_true", help="let --keep replace earlier releases")
    common.add_paths_option(parser, "all")
    add_options(parser.add_argument, "runtime")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the table as JSON")


def toolchain(options: argparse.Namespace) -> int:
    """say which export paths give right answers in this environment"""
    from ssdgate.gate import synthetic
    from ssdgate.gate.toolchain import check_releases
    from ssdgate.report.toolchain import show

    if options.json:
        files.clear(options.json)
    with (
        tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch,
        common.progress("Exporting by every path") as advance,
    ):
        folder = options.kept or options.keep or Path(scratch)
        if not options.kept:
            synthetic.generate_toolchain(folder, paths=options.paths, force=options.force)
        report = check_releases(
            folder, paths=options.paths, runtimes=options.runtime, on_progress=advance
        )
    if options.json:
        files.write_json(options.json, report)
    show(report, common.console())
    return exit_code(report.verdict)
