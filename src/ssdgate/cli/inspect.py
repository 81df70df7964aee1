"""`ssdgate inspect`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate import api
from ssdgate.cli import common
from ssdgate.report import files
from ssdgate.report.inspection import show
from ssdgate.report.model import exit_code


def register(commands: Any) -> None:
    add = common.add_command(commands, inspect).add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
    add(
        "--target",
        action="append",
        default=[],
        metavar="NAME==VERSION",
        help="say what tensorflow, tflite or openvino of that version lacks; or whether "
        "edgetpu, task-library, mediapipe, pycoral or frigate takes it",
    )
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")


def inspect(options: argparse.Namespace) -> int:
    """say what each file is, and how to feed and read it, without running it"""
    if options.json:
        files.clear(options.json, options.paths)
    inspection = api.inspect(*options.paths, targets=options.target)
    if options.json:
        files.write_json(options.json, inspection)
    show(inspection, common.console())
    return exit_code(inspection.verdict)
