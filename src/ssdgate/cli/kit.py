"""`ssdgate kit`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate import api
from ssdgate.cli import common
from ssdgate.gate.options import add_options
from ssdgate.report.code.languages import LANGUAGES
from ssdgate.report.kit import show
from ssdgate.report.model import exit_code


def register(commands: Any) -> None:
    parser = common.add_release_command(commands, kit)
    parser.epilog = "Exit: 0 written, 1 not all could be written, 2 misuse, 4 internal error."
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", required=True, help="a new or empty folder")
    words = f"write source code in one of {', '.join(LANGUAGES)}; repeatable"
    add("--language", action="append", default=[], metavar="L", help=words)
    add_options(add, "images", "config", "runtime")


def kit(options: argparse.Namespace) -> int:
    """write test images for an application, and tested code that feeds and reads a model"""
    written = api.kit(
        *options.paths,
        out=options.out,
        language=options.language,
        images=options.images,
        config=options.config,
        runtimes=options.runtime,
    )
    show(written, common.console())
    return exit_code(written.verdict)
