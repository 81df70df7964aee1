"""Reads a tensor bundle, which holds a checkpoint's or SavedModel's variables, without TensorFlow.

The index is a LevelDB table from each name to a BundleEntryProto, which points into a data file.
"""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf.internal.decoder import _DecodeVarint
from tensorboard.compat.proto import tensor_shape_pb2, types_pb2

from ssdgate.base import limits
from ssdgate.base.protobuf import masked_crc, raw_fields
from ssdgate.detection.types import Array

_FOOTER_BYTES = 48
_FLOATS = {types_pb2.DT_FLOAT: "<f4", types_pb2.DT_HALF: "<f2", types_pb2.DT_DOUBLE: "<f8"}


@dataclass(frozen=True)
class Entry:
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]
    checksum: int

    def read(self) -> Array:
        with self.file.open("rb") as data:
            data.seek(min(self.offset, data.seek(0, io.SEEK_END)))
            content = data.read(math.prod(self.shape) * np.dtype(self.dtype).itemsize)
        if masked_crc(content) != self.checksum:
            raise ValueError(f"{self.file.name} is cut short, damaged or another checkpoint's")
        return np.frombuffer(content, self.dtype).reshape(self.shape)


def data_files(index: Path) -> list[Path]:
    prefix = f"{index.stem}.data-"
    return sorted(f for f in index.parent.iterdir() if f.name.startswith(prefix) and f.is_file())


def float_entries(index: Path) -> dict[str, Entry]:
    """Return the float variables by name, or {} if the index is unreadable or data is missing."""
    try:
        if index.stat().st_size > limits.SIDE_FILE_BYTES:
            return {}
        rows = {key.decode(): dict(raw_fields(value)) for key, value in _table(index.read_bytes())}
        shards, entries = rows.pop("").get(1, 1), {}
        for name, fields in rows.items():
            if fields.get(1) in _FLOATS and 7 not in fields:  # 7: it is stored in slices
                sides = tensor_shape_pb2.TensorShapeProto.FromString(fields.get(2, b"")).dim
                shape = tuple(max(side.size, 0) for side in sides)
                limits.require_tensor_within_limit(shape)
                file = index.with_suffix(f".data-{fields.get(3, 0):05}-of-{shards:05}")
                offset, checksum = fields.get(4, 0), fields.get(6, 0)
                entries[name] = Entry(file, offset, _FLOATS[fields[1]], shape, checksum)
        return entries if all(map(Path.is_file, {e.file for e in entries.values()})) else {}
    except Exception:  # a damaged index raises errors of every type
        return {}


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    def block(start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        return _block(content[start : start + size])

    (*_, start, size), _ = _varints(content[-_FOOTER_BYTES:], 0, 4)
    for handle in dict.fromkeys(handle for _, handle in block(start, size)):
        yield from block(*_varints(handle, 0, 2)[0])


def _block(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield a block's keys and values. Keys are prefix-compressed, and restart points follow."""
    end, position, key = len(content) - 4 - 4 * int.from_bytes(content[-4:], "little"), 0, b""
    while position < end:
        (shared, added, size), position = _varints(content, position, 3)
        limits.require_within(limits.NAME_BYTES, shared + added, "the length of a name in it")
        key = key[:shared] + content[position : position + added]
        position += added + size
        yield key, content[position - size : position]


def _varints(content: bytes, position: int, count: int) -> tuple[list[int], int]:
    values = []
    for _ in range(count):
        value, position = _DecodeVarint(content, position)
        values.append(value)
    return values, position
