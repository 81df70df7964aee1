"""`ssdgate fix` and `ssdgate export`."""

import argparse
from pathlib import Path
from typing import Any, get_args

from ssdgate import api
from ssdgate.cli import common
from ssdgate.gate.options import CHECK_OPTIONS, add_options
from ssdgate.report.repairs import Best

_EXIT_CODES = (
    "Exit: 0 verified, 1 could not be done, 2 misuse, 3 written but not verified, 4 internal error."
)
_EXPORT_OPTIONS = ("images", "annotations", "max_map_drop", "config", "runtime", "json", "html")


def register(commands: Any) -> None:
    for command, options in ((fix, CHECK_OPTIONS), (export, _EXPORT_OPTIONS)):
        parser = common.add_release_command(commands, command)
        parser.epilog, add = _EXIT_CODES, parser.add_argument
        add("--out", type=Path, metavar="DIR", required=True, help="a new or empty folder")
        if command is export:
            words = "such as tflite-uint8, openvino or onnx; repeatable (default: the target's)"
            add("--to", action="append", default=[], metavar="KIND", help=words)
            words = "write only the smallest or the fastest kind that is within --max-map-drop"
            add("--best", choices=get_args(Best), help=words)
            add("--size", metavar="WIDTHxHEIGHT", help="for a source with no fixed input size")
        add_options(add, "target", *options)


def fix(options: argparse.Namespace) -> int:
    """write a repaired copy of a release, and check it"""
    return common.show(common.call(api.fix, options))


def export(options: argparse.Namespace) -> int:
    """write new exports of a model, and check them"""
    return common.show(common.call(api.export, options))
