"""Reads a model's packed label files, and checks that host libraries can use them."""

import io
import zipfile
from pathlib import Path

from ssdgate.base import limits
from ssdgate.base.wording import plural
from ssdgate.sidefiles.labels import LabelMap, parse_label_map
from ssdgate.sidefiles.text import decode

DEFAULT_LOCALE = "en"  # The Task Library and MediaPipe load its display names by default.
_NOT_PACKED = "Its metadata names {}, which is not packed with it."


def packed_file(content: bytes, name: str | None) -> bytes | None:
    """Return one of the associated files, which are a zip archive after the flatbuffer."""
    if name is None or not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if name not in archive.namelist():
            return None
        size = archive.getinfo(name).file_size
        limits.require_within(limits.SIDE_FILE_BYTES, size, "the unpacked size of its labels")
        with archive.open(name) as packed:
            return packed.read(size)


def labels_in(packed: bytes | None) -> LabelMap | None:
    return None if packed is None else parse_label_map(decode(packed), Path("labels.txt"))


def problem_with_labels(
    name: str, packed: bytes | None, classes: int | None, *, has_background: bool = False
) -> str | None:
    """Return what is wrong with the main label file, or None if hosts read it correctly.

    `has_background` says that the model's class 0 is the background, as it is in raw heads.
    """
    if (labels := labels_in(packed)) is None:
        return _NOT_PACKED.format(name)
    rows = len((labels.with_blanks or labels).names)
    if classes and rows < classes:
        return f"It has {plural(classes, 'class')}, but {name} has only {plural(rows, 'row')}."
    if not has_background and labels.starts_with_background and rows != classes:
        return f"Row 0 of {name} is the background, so every name would be off by one."
    return None


def problem_with_display_names(name: str, packed: bytes | None, labels: bytes) -> str | None:
    """Return why hosts would refuse the label file of a locale, or None if they load it."""
    if packed is None:
        return _NOT_PACKED.format(name)
    if packed and _rows(packed) != _rows(labels):
        names = plural(_rows(packed), "display name")
        return f"{name} has {names} for {plural(_rows(labels), 'label')}."
    return None


def _rows(packed: bytes) -> int:
    """Count rows as the libraries do: blank ones count, but a final newline adds none."""
    return packed.removesuffix(b"\n").count(b"\n") + 1
