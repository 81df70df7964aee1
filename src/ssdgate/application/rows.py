"""Reads the rows `image,label,score,xmin,ymin,xmax,ymax` out of an application's output."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ssdgate.base.wording import printable

COLUMNS = ("image", "label", "score", "xmin", "ymin", "xmax", "ymax")
FORMAT = ",".join(COLUMNS)
_DELIMITERS = ",;\t|"
_NUMBERS = len(COLUMNS) - 2
_LONGEST_LINE = 8192
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class Row(NamedTuple):
    label: str
    score: float
    box: tuple[float, ...]  # xmin, ymin, xmax, ymax


Rows = dict[str, list[Row]]  # by the name of the image


class _Header(NamedTuple):
    positions: list[int]  # of each of `COLUMNS`
    width: int


class ImageNames:
    """Finds the image that a row means. It may give a name or a path, after a logger's prefix."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        self._exact = {text: name for name, path in files.items() for text in (name, str(path))}
        for name, path in files.items():
            for text in (name, path.name, path.stem):
                self._names[_spelling(text)].add(name)

    def find(self, text: str) -> str | None:
        if text in self._exact:
            return self._exact[text]
        text = _spelling(text)
        starts = (0, *(found.end() for found in re.finditer(r"""[/\s:='"(\]]""", text)))
        names = next((self._names[text[n:]] for n in starts if text[n:] in self._names), {*()})
        if len(names) > 1:
            raise ValueError(f"it may mean {' or '.join(sorted(names)[:2])}. Print the whole path")
        return next(iter(names), None)


def parse_rows(text: str, files: Mapping[str, Path]) -> Rows:
    """Return the rows about these images. Other lines, such as a runtime's log, are ignored.

    Raises `ValueError` for a row that cannot be read, and for text with no row in it. Output that
    is empty, or only a header, means that nothing was found.
    """
    images, rows, header, others = ImageNames(files), Rows(), None, []
    for number, raw in enumerate(text.splitlines(), 1):
        line = _COLOUR_CODE.sub("", raw[:_LONGEST_LINE]).strip("\ufeff\0\x1a \t")
        splits = [_split(line, delimiter) for delimiter in _DELIMITERS if delimiter in line]
        if named := next(filter(None, map(_header_in, splits)), None):
            header = named
            continue
        try:
            found = _row_in(splits, header, images)
        except ValueError as error:
            raise ValueError(f"line {number} is {_quoted(line)}, but {error}") from error
        if found:
            rows.setdefault(found[0], []).append(found[1])
        elif re.search(r"\w", line):
            others.append(line)
    if others and not rows:
        raise ValueError(
            f"no line is a row about one of the images, such as {next(iter(files))}. The last line "
            f"is {_quoted(others[-1])}. Each row must be {FORMAT}. If the application finds "
            "nothing, lower its score threshold"
        )
    return rows


def _split(line: str, delimiter: str) -> list[str]:
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def _header_in(fields: Sequence[str]) -> _Header | None:
    """Return the header, if these fields name all the columns."""
    names = [re.sub(r"[\W_]", "", field.rpartition(": ")[2].lower()) for field in fields]
    return _Header([*map(names.index, COLUMNS)], len(names)) if {*names} >= {*COLUMNS} else None


def _row_in(
    splits: Iterable[list[str]], header: _Header | None, images: ImageNames
) -> tuple[str, Row] | None:
    problem = None
    for fields in splits:
        if header and len(fields) == header.width:
            fields = [fields[position] for position in header.positions]
        filled = [n for n, field in enumerate(fields) if field] or [0]
        image, *rest = fields[filled[0] : filled[-1] + 1]
        values = [*map(_number, rest)]
        # A log line may name an image too, but not beside this many numbers.
        if sum(value is not None for value in values) < 3 or not (name := images.find(image)):
            continue
        numbers = [value for value in values[-_NUMBERS:] if value is not None]
        if len(rest) <= _NUMBERS or len(numbers) < _NUMBERS:
            problem = f"a row must be {FORMAT}, with five numbers after the label"
        elif any(value is not None for value in values[1:-_NUMBERS]):
            problem = (
                f"it has {len(rest) + 1} columns, not {FORMAT}. If its numbers have decimal "
                "commas, print them with a point (in Java, with Locale.ROOT), or separate them by "
                "semicolons"
            )
        else:  # a label may have commas of its own
            return name, Row(", ".join(rest[:-_NUMBERS]), numbers[0], tuple(numbers[1:]))
    if problem:
        raise ValueError(problem)
    return None


def _number(field: str) -> float | None:
    text = re.sub(r"\s", "", field.replace("\u2212", "-"))
    if text.rfind(",") > text.rfind("."):
        text = text.replace(".", "").replace(",", ".")
    try:
        value = float(text.replace(",", "").removesuffix("%"))
    except ValueError:
        return None
    return value / 100 if text.endswith("%") else value


def _spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("\\", "/").strip("'\" ")


def _quoted(line: str) -> str:
    return f'"{printable(line[:120])}"'
