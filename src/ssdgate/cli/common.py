"""Options and output that several subcommands share."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ssdgate import messages
from ssdgate.request import RuntimeCommand

T = TypeVar("T")

EXIT_CODES = "Exit: 0 pass, 1 fail, 2 misuse, 3 inconclusive, 4 internal error."
_LOG_WIDTH = 100


def add_command(commands: Any, run: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__,
        help=run.__doc__,
        description=run.__doc__,
        epilog=EXIT_CODES,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def explained(parse: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would replace the message of a ValueError with its own."""

    def parse_or_explain(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse_or_explain


def add_runtime_option(parser: argparse.ArgumentParser) -> None:
    def runtime(text: str) -> RuntimeCommand:
        name, _, command = text.partition("=")
        return RuntimeCommand(name, command, Path.cwd())

    parser.add_argument(
        "--runtime",
        type=explained(runtime),
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="run tensorflow, tflite or openvino with this Python command; repeat to use several",
    )


def add_paths_option(parser: argparse.ArgumentParser, default: str) -> None:
    def patterns(text: str) -> list[str]:
        return ["*" if name == "all" else name for name in text.replace(",", " ").split()]

    parser.add_argument(
        "--paths",
        type=patterns,
        action="extend",
        default=[],
        metavar="NAMES",
        help=f"export paths, with commas and wildcards, or 'all' (default: {default})",
    )


def console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _LOG_WIDTH)


@contextlib.contextmanager
def progress(stage: str) -> Iterator[Callable[[messages.Progress], None]]:
    """A bar on standard error, if that is a terminal."""
    errors = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(stage, total=None)

        def advance(event: messages.Progress) -> None:
            bar.update(
                task, description=event.stage, completed=event.done, total=event.total or None
            )

        yield advance
