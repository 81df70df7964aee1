"""The `ssdgate` command. Each subcommand is a module with a `register` function."""

import argparse
import io
import signal
import sys
import traceback
from collections.abc import Sequence

from ssdgate import __version__
from ssdgate.base.errors import ExitCode, InternalError, UsageError
from ssdgate.base.wording import printable
from ssdgate.cli import check, explain, fix, generate, init, inspect, kit, toolchain

_INTERRUPTED = 130
_EXAMPLES = """\
examples:
  Find out why an export gives wrong results, and repair it:
    ssdgate check release --images photos
    ssdgate explain input-range
    ssdgate fix release --images photos --out fixed
  Check your application, or get code that uses the model rightly:
    ssdgate check release --images photos --app "node detect.js"
    ssdgate kit model.tflite --language java --out kit
  Write the smallest file that loses at most 2 points of mAP:
    ssdgate export model.onnx --images photos --best size --max-map-drop 2 --out shipped
  See what a file takes and returns, and pin that for CI:
    ssdgate inspect model.tflite
    ssdgate init release
  Try ssdgate on a synthetic release, or test the installed converters:
    ssdgate generate demo
    ssdgate toolchain
"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ssdgate",
        description="Check the exports of an SSD or YOLO object detector before a release.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ssdgate {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (check, fix, kit, inspect, explain, init, generate, toolchain):
        command.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A cancelled CI job should clean up as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options))
    except UsageError as error:
        print(f"ssdgate: {printable(error)}", file=sys.stderr)
        return ExitCode.MISUSE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        # Python's own exit status, 1, would say that the release failed.
        details = error if isinstance(error, InternalError) else traceback.format_exc()
        print(f"{details}\nssdgate: internal error, so there is no verdict.", file=sys.stderr)
        return ExitCode.INTERNAL_ERROR
    finally:
        signal.signal(signal.SIGTERM, previous)
