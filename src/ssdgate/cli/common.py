"""Options and output that several subcommands share."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from ssdgate.gate import child
from ssdgate.gate.child import OnProgress
from ssdgate.report import terminal
from ssdgate.report.model import Report, exit_code

_EXIT_CODES = "Exit: 0 pass, 1 fail, 2 misuse, 3 inconclusive, 4 internal error."
_LOG_WIDTH = 100
_CI_SECONDS, _LOG_SECONDS = 5, 60


def add_command(commands: Any, run: Callable[[argparse.Namespace], int]) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__,
        help=run.__doc__,
        description=run.__doc__,
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def add_release_command(
    commands: Any, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    parser = add_command(commands, run)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both"
    )
    return parser


def call(function: Callable[..., Report], options: argparse.Namespace) -> Report:
    """Call a function of the API with the parsed options, and show its progress."""
    plurals = {"runtime": "runtimes", "target": "targets"}
    keywords = {plurals.get(name, name): value for name, value in vars(options).items()}
    del keywords["run"], keywords["paths"]
    with progress("Reading the release") as on_progress:
        return function(*options.paths, **keywords, on_progress=on_progress)


def show(report: Report) -> int:
    """Print a report, and return its exit code."""
    terminal.show(report, console())
    return exit_code(report.verdict)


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


class _Output(Console):
    def on_broken_pipe(self) -> None:
        """Stop printing, so that a reader such as `head` does not change the exit code."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(words: str) -> None:
    for line in words.splitlines():
        console().print(terminal.plain(line), soft_wrap=True)


def console() -> Console:
    return _Output(width=None if sys.stdout.isatty() or os.environ.get("COLUMNS") else _LOG_WIDTH)


@contextlib.contextmanager
def progress(stage: str) -> Iterator[OnProgress]:
    """Show progress on standard error: a bar on a terminal, and otherwise an occasional line."""
    errors = Console(stderr=True)
    if not errors.is_terminal:
        yield _plain_lines(every=_CI_SECONDS if os.environ.get("CI") else _LOG_SECONDS)
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(compact=True),
    )
    with Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task(stage, total=None)

        def advance(event: child.Progress) -> None:
            if event.stage != bar.tasks[0].description:  # or the estimate would span two stages
                bar.reset(task, description=event.stage, total=event.total or None)
            bar.update(task, completed=event.done)

        yield advance


def _plain_lines(every: float) -> OnProgress:
    due = time.monotonic() + every

    def advance(event: child.Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + every
            count = f": {event.done} of {event.total}" if event.total else ""
            print(event.stage + count, file=sys.stderr)

    return advance
