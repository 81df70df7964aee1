"""Writes report files atomically, so that each holds this run's whole report or is absent."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import msgspec

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import real
from ssdgate.report.markdown import as_markdown
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit

_OPENS_A_REPORT = re.compile(
    rb"""\s*(\Z
    | \{[^{\[]*"verdict":\s*"(pass|fail|inconclusive)"
    | \#\#\ ssdgate:
    | <!doctype\ html>.*:\ ssdgate</title>
    | <\?xml.*<testsuite\ name="ssdgate")""",
    re.DOTALL | re.VERBOSE,
)


def require_distinct(wanted: Mapping[str, Path]) -> None:
    """Raise `UsageError` if two forms of the report would overwrite each other."""
    for (form, path), (other, its_path) in combinations(wanted.items(), 2):
        # A device or a pipe can take one after the other.
        if real(path) == real(its_path) and (path.is_file() or not path.exists()):
            raise UsageError(
                f"{path} is named for both the {form} and the {other} report. Give each a file."
            )


def clear(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Delete an earlier report before the run, and fail early if a new one cannot be written."""
    if path.is_file() and real(path) in map(real, filter(None, inputs)):
        raise UsageError(f"{path} is an input. Choose another file for the report.")
    if path.is_file() and not _is_a_report(path):
        raise UsageError(f"{path} exists, and is not a report. Choose another file, or delete it.")
    write(path, b"")
    if path.is_file():
        path.resolve().unlink()


def _is_a_report(path: Path) -> bool:
    """Return whether a file is a report, or is empty as those from `mktemp` and CI services are."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return _OPENS_A_REPORT.match(file.read(1024)) is not None
    return False


def write_json(path: Path, report: msgspec.Struct) -> None:
    write(path, msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def write_report(path: Path, form: str, report: Report, exhibits: Sequence[Exhibit]) -> None:
    if form == "html":
        from ssdgate.report.html import as_html  # Jinja is slow to import

        write(path, as_html(report, exhibits).encode())
    elif form == "markdown":
        write(path, as_markdown(report).encode())
    else:
        write_json(path, report)


def write(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # a device or pipe, which must not be replaced
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            temporary.write_bytes(content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        message = f"{path}: cannot be written ({error.strerror}). Choose another file."
        raise UsageError(message) from error
