"""Label maps: the Object Detection API's pbtxt, and plain lists."""

import re
from dataclasses import dataclass
from pathlib import Path

from ssdgate.formats.text_proto import first_message, read_fields

_BACKGROUND = re.compile(r"\?\?\?|_*background_*|none_of_the_above|bg", re.IGNORECASE)


@dataclass(frozen=True)
class LabelMap:
    names: dict[int, str]  # by id, or by row in a plain list
    is_list: bool

    @property
    def starts_with_background(self) -> bool:
        return _BACKGROUND.fullmatch(self.names.get(0, "")) is not None


def is_label_map(head: bytes, path: Path) -> bool:
    """A plain list looks like any text, so it needs a telling name or a telling first row."""
    rows = head.decode("utf-8-sig", errors="replace").splitlines()
    named = path.suffix.lower() == ".txt" and "label" in path.name.lower()
    listed = bool(rows) and (named or _BACKGROUND.fullmatch(rows[0].strip()) is not None)
    return b"\0" not in head and (listed or first_message(head) == "item")


def read_label_map(path: Path) -> LabelMap:
    content = path.read_bytes()
    text = content.decode("utf-8-sig", errors="replace")
    if first_message(content) == "item":
        items = [fields for scope, fields in read_fields(text) if scope == "item"]
        names = {int(i["id"]): i.get("display_name", i.get("name", "")) for i in items if "id" in i}
        return LabelMap(names, is_list=False)
    rows = [row.strip() for row in text.splitlines() if row.strip()]
    numbered = [match for row in rows if (match := re.fullmatch(r"(\d+):?\s+(.+)", row))]
    if len(numbered) == len(rows):
        return LabelMap({int(match[1]): match[2] for match in numbered}, is_list=True)
    return LabelMap(dict(enumerate(rows)), is_list=True)
