"""Pascal VOC XML, a file for each image; and CVAT's XML, one for them all."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from ssdgate.formats import limits
from ssdgate.formats.side_files.annotations.model import (
    Annotated,
    Truth,
    around,
    by_corners,
    size_of,
)
from ssdgate.formats.side_files.text import read_text


def read_xml(path: Path) -> list[Annotated]:
    """Empty if it is neither."""
    text = read_text(path, limit=limits.ANNOTATION_BYTES)
    # The text is decoded already, and its declaration often names another encoding.
    root = fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
    if root.tag == "annotations":
        if root.find("track") is not None:
            raise ValueError("it has the tracks of a video, where `CVAT for images` lists images")
        return [*map(_cvat_image, root.iterfind("image"))]
    if root.tag != "annotation":
        return []
    size = size_of(*(_number(root, f"size/{side}", "0") for side in ("height", "width")))
    # Files get renamed, and then <filename> is stale.
    names = (path.name, (root.findtext("filename") or "").strip())
    return [Annotated(names, size, tuple(map(_voc_object, root.iterfind("object"))))]


def _cvat_image(image: Element) -> Annotated:
    truths = []
    for shape in (shape for shape in image if shape.tag in ("box", "polygon")):
        if float(shape.get("rotation", 0)):
            raise ValueError(f"a box of {image.get('name')} is rotated, which no SSD's is")
        if shape.tag == "box":
            corners = [float(shape.get(corner, "")) for corner in ("xtl", "ytl", "xbr", "ybr")]
        else:
            corners = around([*map(float, re.split("[,;]", shape.get("points", "")))])
        truths.append(by_corners(shape.get("label", ""), corners))
    size = size_of(float(image.get("height", 0)), float(image.get("width", 0)))
    return Annotated((image.get("name", ""),), size, tuple(truths))


def _voc_object(element: Element) -> Truth:
    corners = [_number(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
    if not (name := (element.findtext("name") or "").strip()):
        raise ValueError("an <object> has no <name>")
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return by_corners(name, corners, difficult=difficult)


def _number(element: Element, path: str, default: str = "") -> float:
    text = (element.findtext(path) or "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"<{path}> is {text!r}, which is no number") from None
