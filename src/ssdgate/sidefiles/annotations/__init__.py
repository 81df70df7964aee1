"""Ground truth, in the formats that labelling tools and tutorials write."""

import csv
from pathlib import Path
from xml.etree.ElementTree import ParseError

import msgspec
import yaml

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under
from ssdgate.sidefiles.annotations import coco, examples, markup, table, yolo
from ssdgate.sidefiles.annotations.model import Annotated, Annotations, Id, Truth, with_units
from ssdgate.sidefiles.records import find_records, read_examples

__all__ = ["Annotated", "Annotations", "Id", "Truth", "are_records", "read_annotations"]

_FORMATS = "COCO JSON, CVAT XML, CSV or TFRecord file, or a folder of VOC XML or YOLO files"
_READ_ERRORS = (
    *(OSError, ValueError, TypeError, AttributeError, RecursionError),
    *(ParseError, csv.Error, msgspec.MsgspecError, yaml.YAMLError),
)


def are_records(path: Path) -> bool:
    """Return whether these annotations are TFRecords, and not XML files or YOLO files."""
    files = files_under(path) if path.is_dir() else ()
    others = (file for file in files if file.suffix.lower() in (".xml", ".txt"))
    return not any(others) and bool(find_records(path))


def read_annotations(path: Path) -> Annotations:
    file, suffix, xml_images, yolo_rows = path, path.suffix.lower(), [], {}
    try:
        if not path.is_dir() and (records := find_records(path)):
            return examples.from_examples(read_examples(records))
        if not path.exists():
            raise UsageError(f"--annotations {path}: no such file or folder. Check the path.")
        if path.is_file() and suffix not in (".xml", ".txt"):
            read = table.read_csv if suffix in (".csv", ".tsv") else coco.read_coco
            return with_units(read(path))
        for file in files_under(path):
            xml_images += markup.read_xml(file) if file.suffix.lower() == ".xml" else []
        for file in () if xml_images else files_under(path):
            if file.suffix.lower() == ".txt" and (rows := yolo.read_rows(file)) is not None:
                yolo_rows[file] = rows
        file = path
        if xml_images:
            return with_units(Annotations.by_names(xml_images))
        if any(yolo_rows.values()):
            return yolo.to_annotations(yolo_rows, path if path.is_dir() else path.parent)
        if records := find_records(path):
            return examples.from_examples(read_examples(records))
    except _READ_ERRORS as error:
        raise UsageError(f"{file}: {error}. Export it again as a {_FORMATS}.") from error
    raise UsageError(f"{path} holds no VOC XML file and no YOLO file. Name a {_FORMATS}.")
