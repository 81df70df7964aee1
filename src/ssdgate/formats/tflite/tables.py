"""Reads and writes the flatbuffer tables that `schemas` declares.

It serves where generated classes are not available. Writing leaves the old flatbuffer whole, and
puts only the changed tables in front of it, so that undeclared fields survive.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import flatbuffers
import numpy as np

from ssdgate.base.errors import CannotError

_ALIGNMENT = 16
_MAX_TABLE_BYTES = 0xFFFF


@dataclass(frozen=True)
class Vector:
    item: type
    limit: int = 256  # Further strings or tables are ignored, since a damaged length can be huge.


class Table:
    """A table whose fields are attributes. Each is read on first use, and can be assigned.

    An absent field reads as zero or empty. An absent table is false until a field is assigned.
    """

    schema: ClassVar[dict[str, Any]] = {}

    def __init__(self, stored: Any = None, /, **values: object) -> None:
        vars(self).update(_stored=stored, _values={}, _assigned=set())
        for name, value in values.items():
            setattr(self, name, value)

    @classmethod
    def read(cls, content: bytes | bytearray) -> Self:
        """Return the root table of a flatbuffer, which is absent if `content` is empty."""
        return cls(_follow(flatbuffers.table.Table(content, 0), 0) if content else None)

    def __getattr__(self, name: str) -> Any:
        if name not in self.schema:
            raise AttributeError(name)
        if name not in self._values:
            if isinstance(kind := self.schema[name], tuple):
                kind = dict(enumerate(kind, 1)).get(getattr(self, f"{name}_type"), Table)
            self._values[name] = _read(kind, self._stored, self._position(name))
        return self._values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(members := self.schema[name], tuple):
            setattr(self, f"{name}_type", members.index(type(value)) + 1)
        self._values[name] = value
        self._assigned.add(name)

    def __bool__(self) -> bool:
        return self._stored is not None or bool(self._changed_fields())

    def has(self, name: str) -> bool:
        return name in self._assigned or bool(self._position(name))

    def with_only(self, *names: str, **values: object) -> Self:
        """Return a new table that has the named fields of this one, and `values`."""
        return type(self)(**{n: getattr(self, n) for n in names if self.has(n)} | values)

    def pack(self, identifier: bytes, old: bytes = b"") -> bytes:
        """Return a flatbuffer with this root. `old` is the one that its tables were read from."""
        builder = flatbuffers.Builder(len(old) + 1024)
        # A builder writes back to front, and offsets point only forward, so `old` is written first.
        old_start = _write(builder, np.frombuffer(old, np.uint8), Vector(np.uint8), 0) - 4
        builder.Finish(self._write(builder, old_start), file_identifier=identifier)
        return bytes(builder.Output())

    def replace_in_place(self, name: str, values: Sequence[int]) -> None:
        """Append a vector of int32 to the underlying bytearray, and point a field at it."""
        content, position = self._stored.Bytes, self._position(name)
        content += bytes(-len(content) % 4)
        struct.pack_into("<I", content, position, len(content) - position)
        content += struct.pack(f"<I{len(values)}i", len(values), *values)

    def truncate_in_place(self, name: str, length: int) -> None:
        """Shorten a vector in the underlying bytearray."""
        if position := self._position(name):
            struct.pack_into("<I", self._stored.Bytes, self._stored.Indirect(position), length)

    def _position(self, name: str) -> int:
        return _position(self._stored, [*self.schema].index(name))

    def _changed_fields(self) -> set[str]:
        nested = {name for name, value in self._values.items() if _has_changes(value)}
        return {*self._assigned, *nested}

    def _write(self, builder: flatbuffers.Builder, old_start: int) -> int:
        stored, changed = self._stored, self._changed_fields()
        if stored and not changed:
            return int(old_start - stored.Pos)
        numbers, offsets = {}, {}
        for slot, (name, kind) in enumerate(self.schema.items()):
            if name not in changed and not self.has(name):
                continue
            if _is_number(kind):
                numbers[slot] = kind(getattr(self, name))
            elif name not in changed:
                offsets[slot] = old_start - stored.Indirect(self._position(name))
            elif (value := getattr(self, name)) is not None:
                offsets[slot] = _write(builder, value, kind, old_start)
        builder.StartObject(slots := max(len(self.schema), _slot_count(stored)))
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers.items():
            getattr(builder, f"Prepend{number.dtype.name.title()}Slot")(slot, number.item(), 0)
        # An undeclared field cannot be copied, because it may be a number or an offset. The new
        # table's vtable points at the old field instead, which is right for both.
        for slot in range(len(self.schema), slots):
            if position := _position(stored, slot):
                builder.current_vtable[slot] = old_start - position
                if builder.Offset() + _ALIGNMENT - (old_start - position) > _MAX_TABLE_BYTES:
                    raise CannotError(
                        "Its metadata has fields of a newer schema, which a repair would lose. "
                        "Correct it with the tool that wrote it."
                    )
        return int(builder.EndObject())


def table_type(**schema: object) -> type[Table]:
    """Declare a table by its fields, in the order of the .fbs file.

    A field's type is `str`, a NumPy number type, a table type, a `Vector`, or a tuple of table
    types for a union. A union `x` follows the field `x_type`, which is set along with it.
    """
    return type("Table", (Table,), {"schema": schema})


def _read(kind: Any, parent: Any, position: int) -> Any:
    """Return the value at `position` in the parent's flatbuffer. Position 0 means absent."""
    if kind is str:
        return parent.String(position).decode(errors="replace") if position else ""
    if _is_number(kind):
        return np.frombuffer(parent.Bytes, kind, 1, position).item() if position else 0
    if not isinstance(kind, Vector):
        return kind(_follow(parent, position) if position else None)
    if not position:
        return np.empty(0, kind.item) if _is_number(kind.item) else ()
    start = parent.Indirect(position) + 4
    length = _read(np.uint32, parent, start - 4)
    if _is_number(kind.item):
        return np.frombuffer(parent.Bytes, kind.item, length, start).copy()
    return tuple(_read(kind.item, parent, start + 4 * n) for n in range(min(length, kind.limit)))


def _write(builder: flatbuffers.Builder, value: Any, kind: Any, old_start: int) -> int:
    if isinstance(value, Table):
        return value._write(builder, old_start)
    if kind is str:
        return int(builder.CreateString(value))
    if _is_number(kind.item):
        array = np.ravel(np.asarray(value, kind.item))
        builder.Prep(_ALIGNMENT, array.nbytes)
        return int(builder.CreateNumpyVector(array))
    offsets = [_write(builder, item, kind.item, old_start) for item in value]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def _is_number(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, np.number)


def _has_changes(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_changes, value))
    return isinstance(value, Table) and bool(value._changed_fields())


def _follow(parent: Any, position: int) -> Any:
    return flatbuffers.table.Table(parent.Bytes, parent.Indirect(position))


def _position(stored: Any, slot: int) -> int:
    offset = stored.Offset(4 + 2 * slot) if stored else 0
    return int(stored.Pos + offset) if offset else 0


def _slot_count(stored: Any) -> int:
    if not stored:
        return 0
    vtable = stored.Pos - _read(np.int32, stored, stored.Pos)
    return int(_read(np.uint16, stored, vtable)) // 2 - 2
