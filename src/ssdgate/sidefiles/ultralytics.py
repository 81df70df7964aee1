"""The metadata that Ultralytics' exporter stores in a model file, or in metadata.yaml beside it."""

import ast
import contextlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from ssdgate.base import limits
from ssdgate.images.picture import Size
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.text import read_text

FILE_NAME = "metadata.yaml"


@dataclass(frozen=True)
class ExportInfo:
    names: Mapping[int, str]
    size: Size | None = None
    stride: int | None = None  # the largest
    task: str = "detect"

    @property
    def labels(self) -> LabelMap | None:
        # These models have no background class, whatever their first class is called.
        labels = LabelMap({**self.names}, is_list=True, has_no_background=True)
        return labels if self.names else None


def export_info(path: Path, *stored: Mapping[str, Any]) -> ExportInfo | None:
    """Return a model's metadata: the fields `stored` in it, or else those of its metadata.yaml."""
    return next(filter(None, map(_parse, chain(stored, _beside(path)))), None)


def packed_fields(path: Path) -> Mapping[str, Any]:
    """Return the fields of the zip entry that the exporter appends to a TFLite file."""
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:  # most files have none
        for entry in archive.infolist():
            is_metadata = entry.filename in ("metadata.json", "temp_meta.txt", "meta.txt")
            if is_metadata and entry.file_size <= limits.SIDE_FILE_BYTES:
                return dict(_value(archive.read(entry).decode()))
    return {}


def _beside(model: Path) -> Iterator[Mapping[str, Any]]:
    if (path := model.with_name(FILE_NAME)).is_file():
        try:
            fields = yaml.load(read_text(path), yaml.BaseLoader)  # so that a class `no` stays text
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            return  # the release lists it as unreadable
        yield from [fields] if isinstance(fields, dict) else []


def is_unreadable(path: Path) -> bool:
    """Return whether this is a metadata.yaml that cannot be parsed."""
    return path.name == FILE_NAME and not any(True for _ in _beside(path))


def _parse(fields: Mapping[str, Any]) -> ExportInfo | None:
    if not {"names", "stride"} <= fields.keys():
        return None
    try:
        names, size = _value(fields["names"]), _value(fields.get("imgsz"))
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        sides = [int(side) for side in (size if isinstance(size, list | tuple) else [size]) if side]
        return ExportInfo(
            {int(number): str(name) for number, name in numbered},
            (sides[0], sides[-1]) if 0 < max(sides, default=0) <= limits.INPUT_SIDE else None,
            int(_value(fields["stride"])),
            str(fields.get("task", "detect")),
        )
    except (TypeError, ValueError, SyntaxError, RecursionError, MemoryError):
        return None  # another tool uses these keys


def _value(field: Any) -> Any:
    """Parse a field that is stored as JSON or as a Python literal. Nothing is executed."""
    if not isinstance(field, str) or len(field) > limits.SIDE_FILE_BYTES:
        return field
    try:
        return json.loads(field)
    except ValueError:
        return ast.literal_eval(field)
