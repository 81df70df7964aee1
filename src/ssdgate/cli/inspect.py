"""`ssdgate inspect`."""

import argparse
from typing import Any

from ssdgate import api
from ssdgate.cli import common
from ssdgate.gate.options import add_options
from ssdgate.report.inspection import show
from ssdgate.report.model import exit_code


def register(commands: Any) -> None:
    add = common.add_release_command(commands, inspect).add_argument
    add(
        "--target",
        action="append",
        default=[],
        metavar="NAME==VERSION",
        help="say what tensorflow, tflite, openvino, onnxruntime or opencv of that version lacks; "
        "or whether edgetpu, task-library, mediapipe, pycoral, frigate or flutter takes it",
    )
    add_options(add, "json")


def inspect(options: argparse.Namespace) -> int:
    """say what each file is, what input it takes and what it returns, without running it"""
    inspection = api.inspect(*options.paths, targets=options.target, json=options.json)
    show(inspection, common.console())
    return exit_code(inspection.verdict)
