"""`ssdgate inspect`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate.cli import common
from ssdgate.report import files
from ssdgate.report.inspection import show
from ssdgate.report.model import exit_code
from ssdgate.request import Platform, Request


def register(commands: Any) -> None:
    add = common.add_command(commands, inspect).add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
    add(
        "--target",
        type=common.explained(Platform.parse),
        action="append",
        default=[],
        metavar="NAME==VERSION",
        help="say what tensorflow, tflite or openvino of that version lacks; or edgetpu",
    )
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")


def inspect(options: argparse.Namespace) -> int:
    """say what each file is, and how to feed and read it, without running it"""
    # The other commands read models in their child, and need not wait for these imports.
    from ssdgate.inspection.inspect import inspect_release
    from ssdgate.release.release import open_release

    if options.json:
        files.clear(options.json)
    request = Request(paths=tuple(options.paths), platforms=tuple(options.target), base=Path.cwd())
    inspection = inspect_release(open_release(request))
    if options.json:
        files.write_json(options.json, inspection)
    show(inspection, common.console())
    return exit_code(inspection.verdict)
