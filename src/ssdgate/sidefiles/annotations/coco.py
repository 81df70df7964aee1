"""COCO JSON."""

from pathlib import Path

import msgspec

from ssdgate.base import limits
from ssdgate.sidefiles.annotations.model import (
    Annotated,
    Annotations,
    Id,
    Truth,
    clean_name,
    size_of,
)
from ssdgate.sidefiles.text import read_text


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    height: float | None = None
    width: float | None = None


class _Object(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool | None = 0


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def read_coco(path: Path) -> Annotations:
    text = read_text(path, limit=limits.ANNOTATION_BYTES)
    coco = msgspec.json.decode(text, type=_Coco, strict=False)
    categories = {_id(category.id): clean_name(category.name) for category in coco.categories}
    truths: dict[Id, list[Truth]] = {_id(image.id): [] for image in coco.images}
    names: dict[Id, str] = {}
    for listed in coco.images:
        if (first := names.setdefault(_id(listed.id), listed.file_name)) != listed.file_name:
            raise ValueError(f"the images {first} and {listed.file_name} share the id {listed.id}")
    for found in coco.annotations:
        image, category = _id(found.image_id), _id(found.category_id)
        if image not in truths or category not in categories:
            raise ValueError(f"image {image} or category {category} is annotated, but not listed")
        area = found.bbox[2] * found.bbox[3] if found.area is None else found.area
        truths[image].append(Truth(category, found.bbox, area, bool(found.iscrowd)))
    images = (
        Annotated((i.file_name,), size_of(i.height or 0, i.width or 0), (*truths[_id(i.id)],))
        for i in coco.images
    )
    return Annotations(tuple(images), categories)


def _id(given: Id) -> Id:
    return int(given) if isinstance(given, str) and given.isdecimal() else given
