"""The CSV of the Object Detection API's tutorials: a row for each box."""

import csv
from collections import defaultdict
from pathlib import Path

from ssdgate.formats import limits
from ssdgate.formats.side_files.annotations.model import (
    Annotated,
    Annotations,
    Truth,
    by_corners,
    by_names,
    size_of,
)
from ssdgate.formats.side_files.text import read_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("filename", "class", *_CORNERS)


def read_csv(path: Path) -> Annotations:
    lines = [*filter(str.strip, read_text(path, limit=limits.ANNOTATION_BYTES).splitlines())]
    # Spreadsheets in much of Europe write semicolons, and decimal commas.
    rows = csv.DictReader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count), restval="")
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
    if missing := [column for column in _COLUMNS if column not in rows.fieldnames]:
        raise ValueError(f"its first row lacks {', '.join(missing)}, of {', '.join(_COLUMNS)}")
    truths: dict[str, list[Truth]] = defaultdict(list)
    sizes = {}
    for row in rows:
        name, category = row["filename"].strip(), row["class"].strip()
        try:
            sizes[name] = size_of(*(_number(row.get(side) or "0") for side in ("height", "width")))
            corners = [_number(row[corner]) for corner in _CORNERS if category]
            truths[name] += [by_corners(category, corners)] if category else []
        except ValueError as error:
            raise ValueError(f"in a row of {name}, {error}") from error
    return by_names(Annotated((name,), sizes[name], (*own,)) for name, own in truths.items())


def _number(text: str) -> float:
    return float(text.replace(",", "."))
