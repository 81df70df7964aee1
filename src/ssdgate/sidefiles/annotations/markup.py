"""Pascal VOC XML, which has one file per image, and CVAT XML, which has one file in all."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from ssdgate.base import limits
from ssdgate.base.paths import normalized
from ssdgate.sidefiles.annotations.model import Annotated, Truth, around, clean_name, size_of
from ssdgate.sidefiles.text import read_text

_AREAS = ("box", "polygon", "mask", "ellipse")


def read_xml(path: Path) -> list[Annotated]:
    """Read a VOC or CVAT file. Return [] for any other XML."""
    text = read_text(path, limit=limits.ANNOTATION_BYTES)
    # The text is decoded already, and its declaration often names another encoding.
    root = fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # without its namespace
    if root.tag == "annotations":
        if root.find("track") is not None:
            raise ValueError("it holds video tracks, and only `CVAT for images` is supported")
        return [*map(_cvat_image, root.iterfind("image"))]
    if root.tag != "annotation":
        return []
    size = size_of(*(_number(root, f"size/{side}", "0") for side in ("height", "width")))
    # The XML file's own name comes first, because <filename> is stale once files are renamed.
    names = (str(normalized(path)), (root.findtext("filename") or "").strip())
    return [Annotated(names, size, tuple(map(_voc_object, root.iterfind("object"))))]


def _cvat_image(image: Element) -> Annotated:
    """Read each object as its bounding box, and refuse one that has none."""
    name, truths = image.get("name", ""), []
    boxed_groups = {shape.get("group_id") for shape in image if shape.tag in _AREAS} - {None, "0"}
    for shape in image:
        label = shape.get("label")
        if shape.tag in _AREAS:
            truths.append(Truth.from_corners(clean_name(label or ""), _cvat_corners(shape, name)))
        # A tag describes the whole image, and keypoints are grouped with their object's box.
        elif label and shape.tag != "tag" and shape.get("group_id") not in boxed_groups:
            raise ValueError(
                f"{label} in {name} is drawn as <{shape.tag}>, which does not give its extent; "
                "draw a box in its place, group it with its box, or delete it"
            )
    size = size_of(float(image.get("height") or 0), float(image.get("width") or 0))
    return Annotated((name,), size, tuple(truths))


def _cvat_corners(shape: Element, image: str) -> list[float]:
    def numbers(*keys: str) -> list[float]:
        return [_to_number(shape.get(k, ""), f"{k} of a {shape.tag} in {image}") for k in keys]

    angle = math.radians(*numbers("rotation")) if shape.get("rotation") else 0.0
    if shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(angle), math.sin(angle)
        across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
        return [x - across, y - down, x + across, y + down]
    if angle:
        raise ValueError(f"a box of {image} is rotated, and only upright boxes can be scored")
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    if shape.tag == "polygon":
        points = re.split("[,;]", shape.get("points", ""))
        return around([_to_number(p, f"a point of a polygon in {image}") for p in points])
    return numbers("xtl", "ytl", "xbr", "ybr")


def _voc_object(element: Element) -> Truth:
    corners = [_number(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
    if not (name := clean_name(element.findtext("name") or "")):
        raise ValueError("an <object> has no <name>")
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Truth.from_corners(name, corners, difficult=difficult)


def _number(element: Element, path: str, default: str = "") -> float:
    return _to_number((element.findtext(path) or "").strip() or default, f"<{path}>")


def _to_number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{what} is {text!r}, which is not a number") from None
