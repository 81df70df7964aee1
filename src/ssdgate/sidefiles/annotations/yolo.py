"""YOLO: a text file for each image, with a class and a normalized box on each line."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from ssdgate.base.paths import normalized
from ssdgate.sidefiles.annotations.model import (
    UNIT_SIZE,
    Annotated,
    Annotations,
    Id,
    Truth,
    around,
    clean_name,
    is_normalized,
)
from ssdgate.sidefiles.text import read_text

Row = list[float]  # the class, and then the numbers of a box, a polygon or a pose

_NAME_LISTS = ("classes.txt", "*.names", "*.labels", "labels.txt")
_USUAL_CONFIGS = ("data", "dataset")
_BOX_ROW = 5  # a class and four numbers


def read_rows(path: Path) -> list[Row] | None:
    """Read one image's rows. Return None for another text, such as a list of classes or images."""
    if any(fnmatchcase(path.name.lower(), pattern) for pattern in _NAME_LISTS):
        return None
    lines = (line.partition("#")[0].split() for line in read_text(path).splitlines())
    rows = [words for words in lines if words]
    has_a_box = any(len(words) >= _BOX_ROW and _is_numeric(words) for words in rows)
    if rows and not (has_a_box or _is_numeric(rows[0])):
        return None
    return [*map(_row, rows)]


def to_annotations(files: dict[Path, list[Row]], folder: Path) -> Annotations:
    """Turn the rows into boxes and name their classes. The ids count from 1, as a label map's do.

    Ultralytics keeps the dataset's config two folders above the labels.
    """
    places = (folder, *normalized(folder).parents[:2])
    configs = {place: _dataset_config(place) for place in places}
    config = next(filter(None, configs.values()), None)
    poses = _are_poses([row for rows in files.values() for row in rows], config and config[1])
    images = tuple(
        Annotated((str(normalized(file)),), UNIT_SIZE, (*(_box(r, file, poses) for r in rows),))
        for file, rows in files.items()
    )
    used = {truth.category for image in images for truth in image.truths}
    for file, names in (found for place in places for found in _names(place, configs[place])):
        categories: dict[Id, str] = {n + 1: clean_name(name) for n, name in names.items()}
        if unnamed := [int(number) for number in used if not categories.get(number)]:
            raise ValueError(f"it uses the class {min(unnamed) - 1}, which {file} does not name")
        return Annotations(images, categories)
    return Annotations(images, {n: f"class {int(n) - 1}" for n in sorted(used)})


def _files(folder: Path, *patterns: str) -> list[Path]:
    """Return the folder's files that match each pattern in turn, in any letter case."""
    visible = sorted(folder.glob("[!.]*"))
    return [f for p in patterns for f in visible if fnmatchcase(f.name.lower(), p) and f.is_file()]


def _dataset_config(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    """Return the folder's `data.yaml`, or else its only YAML file that describes a dataset."""
    found = []
    for file in _files(folder, "*.yaml", "*.yml"):
        usual = file.stem.lower() in _USUAL_CONFIGS
        try:
            # Every value is read as text, so that `no` stays a name.
            content = yaml.load(read_text(file), yaml.BaseLoader)
        except (OSError, ValueError, yaml.YAMLError) as error:
            if usual:
                raise ValueError(f"{file} cannot be read: {error}") from error
            continue
        if usual:
            return file, content if isinstance(content, dict) else {}
        if isinstance(content, dict) and "names" in content and {"train", "val"} & {*content}:
            found.append((file, content))
    return found[0] if len(found) == 1 else None


def _names(
    folder: Path, config: tuple[Path, dict[str, Any]] | None
) -> Iterator[tuple[Path, dict[int, object]]]:
    """Yield each file of a folder that names the classes, with its names by class."""
    for file in _files(folder, *_NAME_LISTS):
        yield file, dict(enumerate(read_text(file).rstrip().splitlines()))
    if config and isinstance(names := config[1].get("names"), dict):
        yield config[0], {int(number): name for number, name in names.items()}
    elif config and isinstance(names, list):
        yield config[0], dict(enumerate(names))


def _are_poses(rows: Sequence[Row], config: dict[str, Any] | None) -> bool:
    """Return whether the numbers after each box are keypoints, and not more points of a polygon."""
    if config and "kpt_shape" in config:
        return True
    extras = [row[_BOX_ROW:] for row in rows]
    if len({*map(len, extras)}) > 1 or len(extras[0]) < 2:
        return False  # every pose has the same number of keypoints
    if not len(extras[0]) % 3 and all({*extra[2::3]} <= {0, 1, 2} for extra in extras):
        return True  # each keypoint is followed by its visibility
    if config is None and not len(extras[0]) % 2 and all(map(_looks_like_a_pose, rows)):
        raise ValueError(
            "its rows may be polygons, or boxes followed by keypoints; put the dataset's "
            "data.yaml beside them, which has kpt_shape if they are keypoints"
        )
    return False


def _looks_like_a_pose(row: Row) -> bool:
    """Return whether the row starts with a box that holds at least half of the points after it."""
    left, top, right, bottom = corners = _corners(row)
    points = zip(row[_BOX_ROW::2], row[_BOX_ROW + 1 :: 2], strict=True)
    inside = [left <= x <= right and top <= y <= bottom for x, y in points if x > 0 or y > 0]
    return is_normalized(corners) and 2 * sum(inside) >= len(inside)


def _is_numeric(words: list[str]) -> bool:
    return len(words) > 1 and all(re.fullmatch(r"[-+\d.,eE]+", word) for word in words)


def _row(words: list[str]) -> Row:
    row = [float(word.replace(",", ".")) for word in words] if _is_numeric(words) else []
    if len(row) < _BOX_ROW or not (0 <= row[0] < 2**31 and row[0].is_integer()):
        raise ValueError(f"the line {' '.join(words)[:80]!r} is not a class and a box")
    if not is_normalized(row[1:_BOX_ROW]):
        raise ValueError(f"the line {' '.join(words)[:80]!r} is not normalized to 0..1")
    return row


def _corners(row: Row) -> list[float]:
    x, y, width, height = row[1:_BOX_ROW]
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _box(row: Row, file: Path, is_pose: bool) -> Truth:
    values = row[1:]
    is_polygon = not is_pose and len(values) > 5 and not len(values) % 2
    if is_polygon and not is_normalized(values):
        raise ValueError(f"a polygon in {file.name} is not normalized to 0..1")
    return Truth.from_corners(int(row[0]) + 1, around(values) if is_polygon else _corners(row))
