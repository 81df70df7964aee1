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

from ssdgate.base import limits
from ssdgate.base.scaling import Scaling, Triple
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats.detector import Metadata
from ssdgate.formats.tflite.file import File, vector
from ssdgate.formats.tflite.tables import byte_of, child, children, offset_of, root_of, string_of
from ssdgate.sidefiles.labels import LabelMap, parse_label_map
from ssdgate.sidefiles.text import decode

SUBGRAPHS, INPUTS, OUTPUTS, OUTPUT_GROUPS, _CUSTOM = 3, 2, 3, 8, 9
NAME, CONTENT, PROCESS_UNITS, FILES, FILE_TYPE, _LOCALE = 0, 3, 4, 6, 2, 3
NORMALIZATION, CALIBRATION, THRESHOLD = 1, 2, 3  # the kinds of process unit
FEATURE, IMAGE, BOUNDING_BOX = 1, 2, 3  # the kinds of content
RGB, BOUNDARIES, RATIO = 1, 1, 0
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


@dataclass(frozen=True)
class AssociatedFile:
    name: str
    kind: int
    locale: str


@dataclass(frozen=True)
class Entry:
    """What it says of one input or output."""

    role: str
    may_be_rgb: bool  # hosts assume RGB unless the entry describes something else
    has_corners: bool  # as shares of the image
    box_index: tuple[int, ...] | None
    files: list[AssociatedFile]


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
    inputs, outputs = ([*map(entry_of, children(subgraphs[0], s))] for s in (INPUTS, OUTPUTS))
    raw_heads, decoding = None, child(_detector_options(subgraphs[0]), 2)
    if decoding:
        classes, anchors, width = (
            decoding.GetSlot(n, 0, number_types.Int32Flags) for n in (4, 6, 8)
        )
        raw_heads = RawHeads((anchors, classes, width), bool(byte_of(decoding, 11)))
    return Entries(inputs, outputs, raw_heads)


def entry_of(tensor: Any) -> Entry:
    content = child(tensor, CONTENT)
    kind, facts = (byte_of(content, 0), child(content, 1)) if content else (0, None)
    return Entry(
        ROLES.get(string_of(tensor, NAME), "other"),
        may_be_rgb=not facts or (kind == IMAGE and byte_of(facts, 0) == RGB),
        has_corners=bool(
            facts
            and kind == BOUNDING_BOX
            and (byte_of(facts, 1), byte_of(facts, 2)) == (BOUNDARIES, RATIO)
        ),
        box_index=_box_index(tensor),
        files=[
            AssociatedFile(
                string_of(file, NAME), byte_of(file, FILE_TYPE), string_of(file, _LOCALE)
            )
            for file in children(tensor, FILES)
        ],
    )


def stored_metadata(file: File) -> bytes:
    """Return the metadata's own flatbuffer, which is empty if the file has none."""
    entry = next((m for m in vector(file.model, "Metadata") if m.Name() == ENTRY), None)
    return file.buffer(entry.Buffer()).tobytes() if entry else b""


def _subgraphs(file: File) -> list[Any]:
    return children(root_of(stored), SUBGRAPHS) if (stored := stored_metadata(file)) else []


def read_metadata(file: File, content: bytes, image_position: int) -> Metadata:
    if not (subgraphs := _subgraphs(file)):
        return Metadata()
    inputs, outputs = (children(subgraphs[0], slot) for slot in (INPUTS, OUTPUTS))
    roles = tuple(ROLES.get(string_of(output, NAME), "other") for output in outputs)
    named = {*ROLES.values()} <= {*roles}
    label_files = (
        string_of(listed, NAME)
        for output in outputs
        for listed in children(output, FILES)
        if byte_of(listed, FILE_TYPE) in (AXIS_LABELS, VALUE_LABELS)
    )
    # Without the standard names, hosts take the third output for the scores.
    scores = [outputs[roles.index("scores")]] if named else outputs[2:3]
    units = {byte_of(u, 0): child(u, 1) for s in scores for u in children(s, PROCESS_UNITS)}
    return Metadata(
        score_threshold=_floats(units[THRESHOLD], [0])[0] if units.get(THRESHOLD) else None,
        calibrates_scores=CALIBRATION in units,
        scaling=scaling_of(inputs[image_position]) if image_position < len(inputs) else None,
        roles=roles if named else (*ROLES.values(),) if len(roles) == len(ROLES) else None,
        roles_assumed=not named,
        box_index=next(filter(None, map(_box_index, outputs)), None),
        coder=_coder(subgraphs[0]),
        labels=labels_in(packed_file(content, next(label_files, None))),
    )


def scaling_of(tensor: Any) -> Scaling | None:
    for unit in children(tensor, PROCESS_UNITS):
        if byte_of(unit, 0) == NORMALIZATION:
            options = child(unit, 1)
            mean, std = _per_channel(options, 0), _per_channel(options, 1)
            if not (np.isfinite(mean + std).all() and all(std)):
                raise ValueError(f"its metadata has a mean of {mean} and a std of {std}")
            return Scaling(mean, std)
    return None


def is_uniform(scaling: Scaling) -> bool:
    """Return whether all three channels have one mean and one standard deviation."""
    return len({*scaling.mean}) == len({*scaling.std}) == 1


def _box_index(tensor: Any) -> tuple[int, ...] | None:
    content = child(tensor, CONTENT)
    if content is None or byte_of(content, 0) != BOUNDING_BOX or not (box := child(content, 1)):
        return None
    if not offset_of(box, 0):
        return 0, 1, 2, 3
    return tuple(box.GetVectorAsNumpy(number_types.Uint32Flags, offset_of(box, 0)).tolist())


def _detector_options(subgraph: Any) -> Any:
    for entry in children(subgraph, _CUSTOM):
        if string_of(entry, NAME) == _DETECTOR:
            stored = entry.GetVectorAsNumpy(number_types.Uint8Flags, offset_of(entry, 1))
            return root_of(stored.tobytes())
    return None


def _coder(subgraph: Any) -> BoxCoder | None:
    """By which MediaPipe decodes raw heads."""
    root = _detector_options(subgraph)
    listing, decoding = child(child(root, 1), 0), child(root, 2)
    if not (listing and decoding and byte_of(decoding, 10)):  # sizes go through an exponential
        return None
    anchors = [_floats(anchor, _ANCHOR) for anchor in children(listing, 0, limits.GRAPH_NODES)]
    return BoxCoder(np.reshape(anchors, (-1, 4)), np.array(_floats(decoding, _SCALES)))


def with_coder(stored: bytes, coder: BoxCoder) -> bytes:
    """Return the metadata with its anchors and box scales overwritten in place."""
    subgraph = children(root_of(content := bytearray(stored)), SUBGRAPHS)[0]
    for entry in children(subgraph, _CUSTOM):
        if string_of(entry, NAME) == _DETECTOR:
            root = root_of(memoryview(content)[entry.Vector(offset_of(entry, 1)) :])
            anchors = children(child(child(root, 1), 0), 0, limits.GRAPH_NODES)
            for anchor, row in zip(anchors, coder.anchors, strict=True):
                _overwrite(anchor, _ANCHOR, row)
            _overwrite(child(root, 2), _SCALES, coder.scales.reshape(-1, 4)[0])
    return bytes(content)


def _overwrite(table: Any, slots: Iterable[int], values: Iterable[float]) -> None:
    for slot, value in zip(slots, values, strict=True):
        if offset := offset_of(
            table, slot
        ):  # a zero is not stored; the gate will see if it matters
            struct.pack_into("<f", table.Bytes, table.Pos + offset, value)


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


def _floats(table: Any, slots: Iterable[int]) -> list[float]:
    return [table.GetSlot(4 + 2 * slot, 0.0, number_types.Float32Flags) for slot in slots]


def _per_channel(table: Any, slot: int) -> Triple:
    values = table.GetVectorAsNumpy(number_types.Float32Flags, offset_of(table, slot))
    red, green, blue = np.broadcast_to(values, 3).tolist()
    return red, green, blue
