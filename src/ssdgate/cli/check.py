"""`ssdgate check`."""

import argparse
import os
from itertools import count
from pathlib import Path
from typing import Any

from ssdgate import api
from ssdgate.base.wording import command_line
from ssdgate.cli import common
from ssdgate.gate.options import CHECK_OPTIONS, add_options, as_arguments
from ssdgate.report.model import Report


def register(commands: Any) -> None:
    add_options(common.add_release_command(commands, check).add_argument, *CHECK_OPTIONS)


def check(options: argparse.Namespace) -> int:
    """say whether a release's exports are valid and agree"""
    report = common.call(api.check, options)
    status = common.show(report)
    if report.verdict == "fail":
        _suggest_a_repair(options, report)
    return status


def _suggest_a_repair(options: argparse.Namespace, report: Report) -> None:
    from ssdgate.repair.planner import is_fixable  # slow to import

    if is_fixable(report, strict=options.strict):
        names = (Path(f"fixed-{n}".removesuffix("-1")) for n in count(1))
        out = next(name for name in names if not os.path.lexists(name))
        command = command_line("fix", options.paths, *as_arguments(options), f"--out={out}")
        common.say(f"To repair it:\n{command}")
