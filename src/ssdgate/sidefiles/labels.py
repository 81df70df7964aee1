"""Label maps: the Object Detection API's pbtxt, and plain lists."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from ssdgate.base import limits
from ssdgate.sidefiles import text_proto
from ssdgate.sidefiles.text import decode, read_text

_BACKGROUND = re.compile(
    r"\?{2,}|[\W_]*(back[ _-]?ground|bg|none[ _]of[ _]the[ _]above|unlabell?ed)[\W_]*",
    re.IGNORECASE,
)
# A first row with one of these is the background, unless the model has a class for it.
_BACKGROUND_OR_CLASS = re.compile(
    r"[\W_]*(none|null|nothing|empty|void|unknown|dummy|no[ _-]?object)[\W_]*", re.IGNORECASE
)
_UNUSED = re.compile(r"\?\?\?|n/a|", re.IGNORECASE)
_OTHER_LISTS = re.compile("(?i)requirements|readme|licen[cs]e|train|val|test|version")
_NAMED_LIKE_LABELS = re.compile(
    r"(label(s|_?map|_?list)?|classes|class_?names)(?![a-z]).*\.txt$|\.(names|labels)$"
)
_DOUBLE_QUOTES, _SINGLE_QUOTES = '"\u201c\u201d\u201e', "'\u2018\u2019"


@dataclass(frozen=True)
class LabelMap:
    names: dict[int, str]  # by id, or by row in a plain list
    is_list: bool
    certain: bool = True  # false for a list of words that may be something else
    repeated: tuple[int, ...] = ()  # ids with more than one name, of which the API takes the first
    with_blanks: "LabelMap | None" = None  # as host libraries read it, if it has blank rows
    first_is_a_class: bool = False  # although its name, such as `none`, may mean the background
    has_no_background: bool = False  # as the kind of model that it came with shows

    @property
    def starts_with_background(self) -> bool:
        if self.has_no_background:
            return False
        first = self.names.get(0, "")
        if _BACKGROUND_OR_CLASS.fullmatch(first):
            return len(self.names) > 1 and not self.first_is_a_class
        return _BACKGROUND.fullmatch(first) is not None

    @property
    def size(self) -> int:
        """The number of classes that it covers, including unused ids but not the background."""
        counts_from_zero = 0 in self.names and not self.starts_with_background
        return max(self.names, default=0) + counts_from_zero

    def fits(self, classes: int) -> bool:
        """Return whether it is as long as a model needs. Unused rows may follow a list's names."""
        if self.is_list:
            return max(self.by_class, default=-1) < classes <= self.size
        return self.size == classes

    def read_for(self, counts: Collection[int]) -> "LabelMap":
        """Return the reading that fits one of these class counts, or else the usual reading.

        A first row such as `none` may be a class, the background may be the last row, and blank
        rows may stand for unused ids.
        """
        readings = [self, replace(self, first_is_a_class=True)]
        *others, last = self.names or [0]
        if self.is_list and others and _BACKGROUND.fullmatch(self.names[last]):
            readings.append(replace(self, names={n: self.names[n] for n in others}))
        if self.with_blanks and self.with_blanks.size in counts:
            readings.insert(0, self.with_blanks)
        return next((r for r in readings if any(map(r.fits, counts))), self)

    @property
    def by_class(self) -> dict[int, str]:
        """The names by class, counting from 0, without the background or unused ids."""
        first = int(self.starts_with_background or not self.is_list or 0 not in self.names)
        used = ((n, name) for n, name in self.names.items() if not _UNUSED.fullmatch(name))
        return {n - first: name for n, name in used if n >= first}


def is_label_map(head: bytes, path: Path) -> bool:
    if text_proto.first_message(head) == "item":
        return True
    text = decode(head)
    rows = _rows(text)
    if "\0" in text or not rows:
        return False
    if _is_clearly_labels(rows, path):
        return True
    words = all(len(row) < 60 and "=" not in row and re.search(r"[^\W\d]|\?", row) for row in rows)
    plain = path.suffix.lower() == ".txt" and not _OTHER_LISTS.match(path.name)
    plain = plain and "note" not in path.name.lower()
    return words and plain and path.stat().st_size <= limits.SIDE_FILE_BYTES


def read_label_map(path: Path) -> LabelMap:
    return parse_label_map(read_text(path), path)


def parse_label_map(text: str, path: Path) -> LabelMap:
    if text_proto.first_message(text.encode(errors="replace")) == "item":
        items = text_proto.parse(text).messages.get("item", [])
        if any("id" not in item.scalars for item in items):
            raise ValueError("an item has no id")
        named = [
            (item.value("id", int, 0), item.value("display_name", str, item.value("name", str, "")))
            for item in items
        ]
        names = dict(sorted(dict(reversed(named)).items()))
        repeated = sorted({number for number, name in named if names[number] != name})
        return LabelMap(names, is_list=False, repeated=tuple(repeated))
    rows, lines = _rows(text), [line.strip() for line in text.rstrip().splitlines()]
    numbered, certain = _numbered(rows), _is_clearly_labels(rows, path)
    names = {number: _unquoted(name) for number, name in numbered or enumerate(rows)}
    blanks = None
    if not numbered and "" in lines:
        blanks = LabelMap(dict(enumerate(map(_unquoted, lines))), is_list=True, certain=certain)
    return LabelMap(names, is_list=True, certain=certain, with_blanks=blanks)


def _unquoted(name: str) -> str:
    """Remove the quotes around a whole name. One at only one end belongs to it, as in 1/2"."""
    inner = name.removesuffix(",")
    for quotes in (_DOUBLE_QUOTES, _SINGLE_QUOTES):
        if len(inner) > 1 and inner[0] in quotes and inner[-1] in quotes:
            return inner[1:-1].replace('""', '"')  # a spreadsheet doubles an inner quote
    return name


def _numbered(rows: list[str]) -> list[tuple[int, str]]:
    """Return each row's id and name, or [] if the numbers belong to names, as in "10 cent"."""
    matches = [m for row in rows if (m := re.fullmatch(r"(\d{1,9})[\s:,;]+(\S.*)", row))]
    ids, names = [int(m[1]) for m in matches], [m[2] for m in matches]
    counts = len(matches) == len(rows) == len({*ids}) and min(ids, default=2) <= 1
    return [*zip(ids, names, strict=True)] if counts and 2 * len({*names}) > len(names) else []


def _rows(text: str) -> list[str]:
    rows = (re.sub(r"(^|\s)#(\s.*|$)|^#.*", "", row.strip()).strip() for row in text.splitlines())
    return [row for row in rows if row]


def _is_clearly_labels(rows: list[str], path: Path) -> bool:
    """Return whether the file's name or first row shows that a plain list holds labels."""
    name = path.name.lower()
    named = _NAMED_LIKE_LABELS.search(name) and not re.search("notes?\\b|readme", name)
    return bool(named) or (bool(rows) and _BACKGROUND.fullmatch(rows[0]) is not None)
