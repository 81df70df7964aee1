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


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="ssdgate", description="Gate the exports of an SSD object detector before a release."
    )
    parser.add_argument("--version", action="version", version=f"ssdgate {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (check, fix, kit, inspect, explain, init, generate, toolchain):
        command.register(commands)
    options = parser.parse_args(arguments)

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
