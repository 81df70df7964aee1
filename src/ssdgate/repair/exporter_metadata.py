"""Keeps Ultralytics' metadata right: in a model file, and in the metadata.yaml beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ssdgate.formats.edits import StoreFields
from ssdgate.formats.model_file import FileFormat
from ssdgate.release.release import Export
from ssdgate.repair.session import RepairSession
from ssdgate.sidefiles.text import read_text
from ssdgate.sidefiles.ultralytics import FILE_NAME, export_info

_USUAL_STRIDE = 32


def exporter_fields(export: Export) -> dict[str, Any]:
    """Return what Ultralytics' library must know of a model that has its metadata, or nothing."""
    network = export.detector.head.network
    if not (info := network and network.info):
        return {}
    return {
        "task": info.task,
        "stride": info.stride or _USUAL_STRIDE,
        "batch": 1,
        "imgsz": [*export.spec.network_size],
        "names": {**info.names},
    }


def store_fields(
    session: RepairSession, file_format: FileFormat, path: Path, fields: Mapping[str, Any]
) -> None:
    """Set these fields in a model, and in its metadata.yaml if it has one."""
    session.patch(file_format, path, StoreFields(fields))
    if export_info(path):
        stored = yaml.safe_load(read_text(path.with_name(FILE_NAME)))
        if any(stored.get(key) != value for key, value in fields.items()):
            write_fields(path.parent, {**stored, **fields})


def write_fields(folder: Path, fields: Mapping[str, Any]) -> None:
    text = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)
    (folder / FILE_NAME).write_text(text, "utf-8")
