"""What a TFLite file's metadata says: normalization, the roles of its outputs, and labels.

Its own reader, tflite-support, cannot be installed beside a current protobuf. So the few fields
are read by their slots in metadata_schema.fbs and MediaPipe's object_detector_metadata_schema.fbs.
"""

import io
import struct
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from ssdgate.base.scaling import Scaling, Triple
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats import limits
from ssdgate.formats.detector import Metadata
from ssdgate.formats.side_files.labels import LabelMap, parse_label_map
from ssdgate.formats.side_files.text import decode
from ssdgate.formats.tflite.file import File, vector

_SUBGRAPHS, _INPUTS, _OUTPUTS, _CUSTOM = 3, 2, 3, 9
_NAME, _CONTENT, _PROCESS_UNITS, _FILES, _FILE_TYPE = 0, 3, 4, 6, 2
NORMALIZATION, IMAGE, BOUNDING_BOX, RGB = 1, 2, 3, 1
_SHARES = (1, 0)  # BOUNDARIES and RATIO
AXIS_LABELS, VALUE_LABELS = 2, 3
# The names by which the Task Library finds each output.
ROLES = {
    "location": "boxes",
    "category": "classes",
    "score": "scores",
    "number of detections": "count",
}
ENTRY = b"TFLITE_METADATA"
_DETECTOR = "DETECTOR_METADATA"
_ANCHOR, _SCALES = (1, 0, 3, 2), (7, 6, 9, 8)  # y, x, height, width
_MOST_ENTRIES = 256


@dataclass(frozen=True)
class Entry:
    """What it says of one input or output."""

    role: str
    is_rgb: bool
    has_corners: bool  # as shares of the image
    label_files: dict[int, str]  # by their type


@dataclass(frozen=True)
class RawHeads:
    """How MediaPipe is to read them."""

    shape: tuple[int, int, int]  # anchors, classes, numbers for a box
    applies_sigmoid: bool


@dataclass(frozen=True)
class Entries:
    inputs: list[Entry]
    outputs: list[Entry]
    raw_heads: RawHeads | None


def read_entries(file: File) -> Entries | None:
    """The details on which host libraries insist. None if it has no metadata."""
    if not (subgraphs := _subgraphs(file)):
        return None
    inputs, outputs = ([*map(_entry, _tables(subgraphs[0], s))] for s in (_INPUTS, _OUTPUTS))
    raw_heads, decoding = None, _child(_detector_options(subgraphs[0]), 2)
    if decoding:
        classes, anchors, width = (
            decoding.GetSlot(n, 0, number_types.Int32Flags) for n in (4, 6, 8)
        )
        raw_heads = RawHeads((anchors, classes, width), bool(_byte(decoding, 11)))
    return Entries(inputs, outputs, raw_heads)


def _entry(tensor: Any) -> Entry:
    content = _child(tensor, _CONTENT)
    kind, facts = (_byte(content, 0), _child(content, 1)) if content else (0, None)
    listed = reversed(_tables(tensor, _FILES))
    return Entry(
        ROLES.get(_string(tensor, _NAME), "other"),
        is_rgb=bool(facts and kind == IMAGE and _byte(facts, 0) == RGB),
        has_corners=bool(
            facts and kind == BOUNDING_BOX and (_byte(facts, 1), _byte(facts, 2)) == _SHARES
        ),
        label_files={_byte(file, _FILE_TYPE): _string(file, _NAME) for file in listed},
    )


def credits_of(file: File) -> list[str | None]:
    """The name, description, version, author and licence that it states."""
    root = _model_metadata(file)
    return [(root and _string(root, slot)) or None for slot in (0, 1, 2, 4, 5)]


def _model_metadata(file: File) -> Any:
    entry = next((m for m in vector(file.model, "Metadata") if m.Name() == ENTRY), None)
    return _root(file.buffer(entry.Buffer()).tobytes()) if entry else None


def _subgraphs(file: File) -> list[Any]:
    return _tables(root, _SUBGRAPHS) if (root := _model_metadata(file)) else []


def read_metadata(file: File, content: bytes, image_position: int) -> Metadata:
    if not (subgraphs := _subgraphs(file)):
        return Metadata()
    inputs, outputs = (_tables(subgraphs[0], slot) for slot in (_INPUTS, _OUTPUTS))
    roles = tuple(ROLES.get(_string(output, _NAME), "other") for output in outputs)
    named = {*ROLES.values()} <= {*roles}
    label_files = (
        _string(listed, _NAME)
        for output in outputs
        for listed in _tables(output, _FILES)
        if _byte(listed, _FILE_TYPE) in (AXIS_LABELS, VALUE_LABELS)
    )
    return Metadata(
        scaling=_scaling(inputs[image_position]) if image_position < len(inputs) else None,
        roles=roles if named else (*ROLES.values(),) if len(roles) == len(ROLES) else None,
        roles_assumed=not named,
        box_index=next(filter(None, map(_box_index, outputs)), None),
        coder=_coder(subgraphs[0]),
        labels=packed_labels(content, next(label_files, None)),
    )


def _scaling(tensor: Any) -> Scaling | None:
    for unit in _tables(tensor, _PROCESS_UNITS):
        if _byte(unit, 0) == NORMALIZATION:
            options = _child(unit, 1)
            mean, std = _per_channel(options, 0), _per_channel(options, 1)
            if not (np.isfinite(mean + std).all() and all(std)):
                raise ValueError(f"its metadata has a mean of {mean} and a std of {std}")
            return Scaling(mean, std)
    return None


def _box_index(tensor: Any) -> tuple[int, ...] | None:
    content = _child(tensor, _CONTENT)
    if content is None or _byte(content, 0) != BOUNDING_BOX or not (box := _child(content, 1)):
        return None
    if not _offset(box, 0):
        return 0, 1, 2, 3
    return tuple(box.GetVectorAsNumpy(number_types.Uint32Flags, _offset(box, 0)).tolist())


def _detector_options(subgraph: Any) -> Any:
    for entry in _tables(subgraph, _CUSTOM):
        if _string(entry, _NAME) == _DETECTOR:
            stored = entry.GetVectorAsNumpy(number_types.Uint8Flags, _offset(entry, 1))
            return _root(stored.tobytes())
    return None


def _coder(subgraph: Any) -> BoxCoder | None:
    """By which MediaPipe decodes raw heads."""
    root = _detector_options(subgraph)
    listing, decoding = _child(_child(root, 1), 0), _child(root, 2)
    if not (listing and decoding and _byte(decoding, 10)):  # sizes go through an exponential
        return None
    anchors = [_floats(anchor, _ANCHOR) for anchor in _tables(listing, 0, limits.GRAPH_NODES)]
    return BoxCoder(np.reshape(anchors, (-1, 4)), np.array(_floats(decoding, _SCALES)))


def restated(stored: bytes, coder: BoxCoder | None, scaling: Scaling | None) -> bytes:
    """Its numbers are overwritten where they stand, so that all else in it stays."""
    subgraph = _tables(_root(content := bytearray(stored)), _SUBGRAPHS)[0]
    for unit in _tables(_tables(subgraph, _INPUTS)[0], _PROCESS_UNITS):
        if scaling and _byte(unit, 0) == NORMALIZATION:
            for slot, values in enumerate((scaling.mean, scaling.std)):
                options = _child(unit, 1)
                held = options.GetVectorAsNumpy(number_types.Float32Flags, _offset(options, slot))
                held[:] = values[: len(held)]
    for entry in _tables(subgraph, _CUSTOM):
        if coder and _string(entry, _NAME) == _DETECTOR:
            root = _root(memoryview(content)[entry.Vector(_offset(entry, 1)) :])
            anchors = _tables(_child(_child(root, 1), 0), 0, limits.GRAPH_NODES)
            for anchor, row in zip(anchors, coder.anchors, strict=True):
                _overwrite(anchor, _ANCHOR, row)
            _overwrite(_child(root, 2), _SCALES, coder.scales.reshape(-1, 4)[0])
    return bytes(content)


def _overwrite(table: Any, slots: Iterable[int], values: Iterable[float]) -> None:
    for slot, value in zip(slots, values, strict=True):
        if offset := _offset(table, slot):  # a zero is not stored; the gate will see if it matters
            struct.pack_into("<f", table.Bytes, table.Pos + offset, value)


def packed_labels(content: bytes, name: str | None) -> LabelMap | None:
    """Associated files are a zip archive after the flatbuffer."""
    if name is None or not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if name not in archive.namelist():
            return None
        size = archive.getinfo(name).file_size
        limits.require_within(limits.SIDE_FILE_BYTES, size, "the unpacked size of its labels")
        with archive.open(name) as packed:
            return parse_label_map(decode(packed.read(size)), Path("labels.txt"))


def _offset(table: Any, slot: int) -> int:
    return int(table.Offset(4 + 2 * slot))


def _root(stored: bytes | bytearray | memoryview) -> Any:
    return Table(stored, int.from_bytes(stored[:4], "little"))


def _child(table: Any, slot: int) -> Any:
    offset = _offset(table, slot) if table else 0
    return Table(table.Bytes, table.Indirect(table.Pos + offset)) if offset else None


def _floats(table: Any, slots: Iterable[int]) -> list[float]:
    return [table.GetSlot(4 + 2 * slot, 0.0, number_types.Float32Flags) for slot in slots]


def _tables(table: Any, slot: int, most: int = _MOST_ENTRIES) -> list[Any]:
    offset = _offset(table, slot)
    starts = range(min(table.VectorLen(offset), most) if offset else 0)
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * n)) for n in starts]


def _string(table: Any, slot: int) -> str:
    offset = _offset(table, slot)
    return str(table.String(table.Pos + offset).decode(errors="replace")) if offset else ""


def _byte(table: Any, slot: int) -> int:
    return int(table.GetSlot(4 + 2 * slot, 0, number_types.Uint8Flags))


def _per_channel(table: Any, slot: int) -> Triple:
    values = table.GetVectorAsNumpy(number_types.Float32Flags, _offset(table, slot))
    red, green, blue = np.broadcast_to(values, 3).tolist()
    return red, green, blue
