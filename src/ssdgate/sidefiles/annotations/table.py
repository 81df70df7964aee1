"""The CSV of the Object Detection API's tutorials: a row for each box."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ssdgate.base import limits
from ssdgate.sidefiles.annotations.model import Annotated, Annotations, Truth, clean_name, size_of
from ssdgate.sidefiles.text import read_text

Row = dict[str, str]

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIDES = ("height", "width")
_COLUMNS = ("filename", "class", *_CORNERS)
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_EXTENSION = re.compile(r"\.[a-z]\w{1,4}$", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum):?", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_csv(path: Path) -> Annotations:
    """Read the boxes of a table, without the titles above it and the totals and notes below it."""
    text = read_text(path, limit=limits.ANNOTATION_BYTES)
    delimiter, header = _find_header(text)
    rows = _rows_of_images(_rows_below(header, text, delimiter))
    if not rows:
        raise ValueError("it has no rows below its header")
    marks = _decimal_marks(rows.values(), delimiter)
    truths: dict[str, list[Truth]] = defaultdict(list)
    sizes: dict[str, tuple[float, float] | None] = {}
    for line, row in rows.items():
        if not (name := row["filename"]):
            raise ValueError(f"line {line} has no filename")
        try:
            size = size_of(*(_number(row, side, marks, blank="0") for side in _SIDES))
            truths[name] += _objects(row, marks)
        except ValueError as error:
            raise ValueError(f"in a row of {name} (line {line}), {error}") from error
        sizes[name] = size or sizes.get(name)
    images = (Annotated((name,), sizes[name], (*own,)) for name, own in truths.items())
    return Annotations.by_names(images)


def _find_header(text: str) -> tuple[str, list[str]]:
    """Return the delimiter and the column names of the first line that names every column."""
    lines = islice(filter(str.strip, io.StringIO(text, newline=None)), _MAX_TITLE_ROWS)
    candidates = [
        (delimiter, _column_names(next(csv.reader([line], delimiter=delimiter))))
        for line in lines
        for delimiter in _DELIMITERS
    ]
    delimiter, header = max(candidates, key=lambda c: len({*c[1]} & {*_COLUMNS}), default=(",", []))
    if missing := [column for column in _COLUMNS if column not in header]:
        raise ValueError(f"its header row lacks {', '.join(missing)}, of {', '.join(_COLUMNS)}")
    if repeated := [column for column in (*_COLUMNS, *_SIDES) if header.count(column) > 1]:
        raise ValueError(f"it has more than one column named {repeated[0]}")
    return delimiter, header


def _column_names(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def _rows_below(header: list[str], text: str, delimiter: str) -> dict[int, Row]:
    """Return the rows after the header by line number. Joined files repeat the header."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows, started = {}, False
    for cells in reader:
        if {*_COLUMNS} <= {*(names := _column_names(cells))}:
            header, started = names, True
        elif started:
            if any(map(str.strip, cells[len(header) :])) and cells[header.index("class")].strip():
                raise ValueError(f"line {reader.line_num} has more cells than the header row")
            padded = (*map(str.strip, cells), *[""] * len(header))
            rows[reader.line_num] = dict(zip(header, padded, strict=False))
    return rows


def _rows_of_images(rows: dict[int, Row]) -> dict[int, Row]:
    """Leave out the empty rows, totals and notes that a spreadsheet holds."""
    boxes = (row for row in rows.values() if row["class"] and all(map(row.get, _CORNERS)))
    have_extensions = any(_EXTENSION.search(row["filename"]) for row in boxes)

    def is_of_an_image(row: Row) -> bool:
        name = row["filename"]
        if _TOTAL.fullmatch(name) or (not name and _TOTAL.fullmatch(row["class"])):
            return False
        if row["class"] and any(map(row.get, _CORNERS)):
            return True
        return bool(_EXTENSION.search(name) if have_extensions else name)

    return {line: row for line, row in rows.items() if is_of_an_image(row)}


def _objects(row: Row, marks: set[str]) -> list[Truth]:
    """Return the row's box, or nothing for a row that lists an image without objects."""
    if row["class"]:
        corners = [_number(row, corner, marks) for corner in _CORNERS]
        return [Truth.from_corners(clean_name(row["class"]), corners)]
    if any(re.search("[2-9]", row[corner]) for corner in _CORNERS):  # 0 and -1 are placeholders
        raise ValueError("a box has no class")
    return []


def _decimal_marks(rows: Iterable[Row], delimiter: str) -> set[str]:
    """Return the marks that this table clearly uses for decimals, and not for thousands."""
    cells = [row.get(column, "") for row in rows for column in (*_CORNERS, *_SIDES)]
    clear = (cell for cell in cells if not _MAY_BE_THOUSANDS.fullmatch(cell))
    marks = {mark for cell in clear for mark in re.findall("[.,]", cell)[-1:]}
    # Semicolons come from spreadsheets whose locale may group thousands with a point.
    is_plain = delimiter != ";" and not any("," in cell for cell in cells)
    return marks or ({"."} if is_plain else set())


def _number(row: Row, column: str, marks: set[str], *, blank: str = "") -> float:
    written = row.get(column) or blank
    text = unicodedata.normalize("NFKC", written)
    if _MAY_BE_THOUSANDS.fullmatch(text) and text[-4] not in marks:
        if not marks:
            raise ValueError(
                f"{column} is {written!r}, where {text[-4]!r} may mark thousands or decimals; "
                "save the numbers without thousands separators"
            )
        text = text.replace(text[-4], "")
    # A space between thousands, or a mark that the decimal mark follows.
    text = re.sub(r"(?<=\d)( (?=\d{3})|[.,](?=\d{3}[.,]))", "", text)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{column} is {written!r}, which is not a number") from None
