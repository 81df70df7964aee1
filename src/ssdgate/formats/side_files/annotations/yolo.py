"""YOLO: a text file for each image, with a class and a box in shares on each line."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from ssdgate.formats.side_files.annotations.model import (
    IN_SHARES,
    Annotated,
    Annotations,
    Id,
    Truth,
    around,
    by_corners,
)
from ssdgate.formats.side_files.text import read_text

_NAMES = ("classes.txt", "*.names", "*.labels", "labels.txt", "data.yaml", "dataset.yaml")
_ROUNDING = 0.05  # by which tools let a box leave its image


def read_boxes(path: Path) -> list[Annotated]:
    """Empty for another text, such as a list of classes or of images."""
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    if any(map(path.match, _NAMES)) or (rows and not _starts_a_box(rows[0])):
        return []
    return [Annotated((path.name,), IN_SHARES, tuple(map(_box, rows)))]


def with_names(images: Sequence[Annotated], folder: Path) -> Annotations:
    """Its ids count from 1, as a label map's do. Ultralytics keeps the names two folders up."""
    used = {truth.category for image in images for truth in image.truths}
    places = (folder, *folder.absolute().parents[:2])
    lists = (file for place in places for pattern in _NAMES for file in sorted(place.glob(pattern)))
    if (file := next(lists, None)) is None:
        return Annotations(tuple(images), {n: f"class {int(n) - 1}" for n in sorted(used)})
    categories: dict[Id, str] = {n + 1: str(name).strip() for n, name in _names(file).items()}
    if unnamed := used - categories.keys():
        raise ValueError(f"it uses the class {int(min(unnamed)) - 1}, which {file} does not name")
    return Annotations(tuple(images), categories)


def _names(file: Path) -> dict[int, object]:
    if file.suffix != ".yaml":
        return dict(enumerate(read_text(file).rstrip().splitlines()))
    content = yaml.load(read_text(file), yaml.BaseLoader)  # all text, so that `no` stays a name
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, dict):
        return {int(number): name for number, name in names.items()}
    return dict(enumerate(names if isinstance(names, list) else ()))


def _starts_a_box(row: list[str]) -> bool:
    return len(row) > 1 and all(re.fullmatch(r"[-+\d.,eE]+", word) for word in row)


def _box(row: list[str]) -> Truth:
    number, *values = (float(word.replace(",", ".")) for word in row)
    if len(values) < 4 or not (0 <= number < 2**31 and number.is_integer()):
        raise ValueError(f"the line {' '.join(row)[:80]!r} is no class and box")
    if not all(-_ROUNDING <= value <= 1 + _ROUNDING for value in values[:4]):
        raise ValueError(f"the line {' '.join(row)[:80]!r} is not in shares of the image")
    x, y, width, height = values[:4]
    corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    is_polygon = len(values) > 5 and not len(values) % 2
    return by_corners(int(number) + 1, around(values) if is_polygon else corners)
