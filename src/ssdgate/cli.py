"""The `ssdgate` command."""

import argparse
import io
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ssdgate import __version__, bundle, gate, messages
from ssdgate.errors import ExitCode, InternalError, UsageError
from ssdgate.report import files, terminal
from ssdgate.request import Request, milliseconds

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(options.run(options))
    except UsageError as error:
        print(f"ssdgate: {terminal.plain(str(error))}", file=sys.stderr)
        return ExitCode.MISUSE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        # Python's own exit status, 1, would say that the release failed.
        details = error if isinstance(error, InternalError) else traceback.format_exc()
        print(
            f"{details}\nssdgate: internal error, and no verdict on the release.", file=sys.stderr
        )
        return ExitCode.INTERNAL_ERROR


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ssdgate", description="Gate the exports of an SSD object detector before a release."
    )
    parser.add_argument("--version", action="version", version=f"ssdgate {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        help="say whether a release's exports are valid and agree",
        epilog="Exit: 0 pass, 1 fail, 2 misuse, 3 inconclusive, 4 internal error.",
        allow_abbrev=False,
    )
    check.set_defaults(run=_check)
    add = check.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
    add("--images", type=Path, metavar="DIR", help="your images (default: generated scenes)")
    add("--reference", type=Path, metavar="FILE", help="the model that the others must agree with")
    add("--config", type=Path, metavar="FILE", help="default: ssdgate.toml in the release")
    add("--max-latency-ms", type=milliseconds, metavar="N", help="budget for one image")
    add("--strict", action="store_true", help="fail on warnings")
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")
    add("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")

    generate = commands.add_parser("generate", help="write a synthetic release", allow_abbrev=False)
    generate.set_defaults(run=_generate)
    generate.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    generate.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")
    return parser


def seed(text: str) -> int:
    if not 0 <= (value := int(text)) < 2**32:
        raise argparse.ArgumentTypeError("a seed is a whole number from 0 to 4294967295")
    return value


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _check(options: argparse.Namespace) -> ExitCode:
    for path in filter(None, (options.json, options.junit)):
        files.clear(path)
    request = Request(
        paths=tuple(options.paths),
        images=options.images,
        reference=options.reference,
        config=options.config,
        max_latency_ms=options.max_latency_ms,
        strict=options.strict,
        base=Path.cwd(),
    )
    with _progress() as progress:
        task = progress.add_task("Reading the release", total=None)

        def advance(event: messages.Progress) -> None:
            progress.update(
                task, description=event.stage, completed=event.done, total=event.total or None
            )

        results = gate.run_suites([request], advance)
    (report,) = results.reports
    if options.json:
        files.write(options.json, msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    if options.junit:
        files.write(options.junit, results.junit)
    terminal.show(report, Console(width=None if sys.stdout.isatty() else 100))
    return report.exit_code


def _generate(options: argparse.Namespace) -> ExitCode:
    with _progress() as progress:
        progress.add_task("Building and exporting the model", total=None)
        bundle.generate(options.folder, seed=options.seed)
    print(terminal.plain(f"Wrote a release. Gate it with: ssdgate check {options.folder}"))
    return ExitCode.PASS
