"""Reads an application's detections from COCO's results JSON."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ssdgate.application.rows import ImageNames, Row, Rows
from ssdgate.base import limits
from ssdgate.sidefiles.text import read_text


class _Result(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]  # x, y, width, height
    score: float


class _Image(msgspec.Struct):
    id: int | str
    file_name: str


class _Category(msgspec.Struct):
    id: int | str
    name: int | str


class _Index(msgspec.Struct):
    images: list[_Image] = []
    categories: list[_Category] = []


def parse_results(text: str, files: Mapping[str, Path], annotations: Path | None) -> Rows:
    """Return the results as rows, or raise `ValueError`.

    The ids are those of `annotations`, if that is a COCO file. Otherwise an image's id is its name,
    or the number that is its name, and a category's id is its label.
    """
    try:
        results = msgspec.json.decode(text, type=list[_Result], strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not COCO's results JSON ({error})") from error
    index, images, rows = _Index(), ImageNames(files), Rows()
    if annotations:
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):  # another format
            content = read_text(annotations, limit=limits.ANNOTATION_BYTES)
            index = msgspec.json.decode(content, type=_Index)
    names = {path.stem.lstrip("0") or "0": name for name, path in files.items()}
    names |= {str(image.id): image.file_name for image in index.images}
    labels = {str(category.id): str(category.name) for category in index.categories}
    for result in results:
        image, category = str(result.image_id), str(result.category_id)
        if name := images.find(names.get(image, image)):
            x, y, width, height = result.bbox
            row = Row(labels.get(category, category), result.score, (x, y, x + width, y + height))
            rows.setdefault(name, []).append(row)
    if results and not rows:
        raise ValueError(
            f"no image has an id such as {results[0].image_id!r}. Write each file's name as its "
            "image_id, or give the COCO file that lists the ids with --annotations"
        )
    return rows
