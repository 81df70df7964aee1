"""Ground truth, from a COCO JSON file or from Pascal VOC XML files."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml.ElementTree import fromstring

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under
from ssdgate.formats import limits
from ssdgate.formats.side_files.text import read_text

Id = int | str


@dataclass(frozen=True)
class Truth:
    category: Id
    box: tuple[float, float, float, float]  # x, y, width, height, in pixels
    area: float
    crowd: bool = False  # excuses any detection inside it
    difficult: bool = False  # excuses one that matches it

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.box, self.area))) or min(self.box[2:]) < 0:
            raise ValueError(f"a box has x, y, width and height {self.box}")


@dataclass(frozen=True)
class Annotated:
    names: tuple[str, ...]  # by which its image may go, the likeliest first
    size: tuple[float, float] | None  # height, width
    truths: tuple[Truth, ...]


@dataclass(frozen=True)
class Annotations:
    images: tuple[Annotated, ...]
    categories: dict[Id, str]


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    height: float = 0
    width: float = 0


class _Object(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0


class _Category(msgspec.Struct):
    id: Id
    name: str


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def read_annotations(path: Path) -> Annotations:
    if not path.exists():
        raise UsageError(f"--annotations {path}: no such file or folder. Check the path.")
    file, images = path, []
    try:
        if path.is_file() and path.suffix.lower() != ".xml":
            return _read_coco(path)
        for file in files_under(path):
            images += _read_voc(file) if file.suffix.lower() == ".xml" else []
    except (OSError, ValueError, RecursionError, ParseError, msgspec.MsgspecError) as error:
        raise UsageError(f"{file}: {error}. Export it again as COCO JSON or VOC XML.") from error
    if not images:
        raise UsageError(f"{path} holds no VOC XML file. For COCO, name the JSON file itself.")
    names = sorted({str(truth.category) for image in images for truth in image.truths})
    return Annotations(tuple(images), {name: name for name in names})


def _read_coco(path: Path) -> Annotations:
    text = read_text(path, limit=limits.ANNOTATION_BYTES)
    coco = msgspec.json.decode(text, type=_Coco, strict=False)
    categories = {_id(category.id): category.name for category in coco.categories}
    truths: dict[Id, list[Truth]] = {_id(image.id): [] for image in coco.images}
    for found in coco.annotations:
        image, category = _id(found.image_id), _id(found.category_id)
        if image not in truths or category not in categories:
            raise ValueError(f"image {image} or category {category} is annotated, but not listed")
        area = found.bbox[2] * found.bbox[3] if found.area is None else found.area
        truths[image].append(Truth(category, found.bbox, area, bool(found.iscrowd)))
    images = (
        Annotated((image.file_name,), _size(image.height, image.width), (*truths[_id(image.id)],))
        for image in coco.images
    )
    return Annotations(tuple(images), categories)


def _id(given: Id) -> Id:
    return int(given) if isinstance(given, str) and given.isdecimal() else given


def _size(height: float, width: float) -> tuple[float, float] | None:
    return (height, width) if 0 < height < math.inf and 0 < width < math.inf else None


def _read_voc(path: Path) -> list[Annotated]:
    # The text is decoded already, and its declaration often names another encoding.
    root = fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", read_text(path)))
    if root.tag != "annotation":
        return []
    size = _size(*(_number(root, f"size/{side}", "0") for side in ("height", "width")))
    # Files get renamed, and then <filename> is stale.
    names = (path.name, (root.findtext("filename") or "").strip())
    return [Annotated(names, size, tuple(map(_voc_object, root.iterfind("object"))))]


def _voc_object(element: Element) -> Truth:
    left, top, right, bottom = (
        _number(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")
    )
    if not (name := (element.findtext("name") or "").strip()):
        raise ValueError("an <object> has no <name>")
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    width, height = right - left, bottom - top
    return Truth(name, (left, top, width, height), width * height, difficult=difficult)


def _number(element: Element, path: str, default: str = "") -> float:
    text = (element.findtext(path) or "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"<{path}> is {text!r}, which is no number") from None
