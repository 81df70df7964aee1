"""`ssdgate explain`."""

import argparse
from typing import Any

from ssdgate.base.errors import ExitCode
from ssdgate.cli import common
from ssdgate.report import explanations


def register(commands: Any) -> None:
    parser = common.add_command(commands, explain)
    parser.epilog = "Exit: 0 printed, 2 nothing matches."
    words = "a cause from a report, or a few words of a symptom (default: list every cause)"
    parser.add_argument("words", nargs="*", metavar="CAUSE", help=words)


def explain(options: argparse.Namespace) -> int:
    """say what a cause means, how it is proved and how to fix it"""
    words = " ".join(options.words).strip()
    found = explanations.find(words) if words else explanations.explanations()
    if len(found) == 1:
        explanations.show(found[0], common.console())
    else:
        explanations.show_list(found, common.console())
    return ExitCode.PASS
