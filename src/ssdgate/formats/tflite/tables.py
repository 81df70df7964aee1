"""Reads and writes flatbuffers without generated classes: a table is its fields, by slot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types

from ssdgate.base.errors import CannotError

_MOST_ENTRIES = 256
_ALIGNMENT = 16
_LONGEST_TABLE = 0xFFFF


@dataclass(frozen=True)
class Stored:
    """A string, vector or table that stays where it is in the old flatbuffer."""

    position: int


@dataclass(frozen=True)
class Table:
    """A table to write.

    A field is None, a one-byte enum, a NumPy number or array, a string, a table, something
    `Stored`, or a list of strings or tables.
    """

    fields: tuple[object, ...]
    # The fields of a newer schema: for each slot, its position in the old flatbuffer.
    unknown: Mapping[int, int] = field(default_factory=dict)


def table(*fields: object) -> Table:
    return Table(fields)


def revised(old: Any, known_slots: int, changes: Mapping[int, object]) -> Table:
    """Return a table that has `changes`, by slot, and every other field of `old`, if there is one.

    `known_slots` is the table's size in the schema. `changes` must give each of those slots that
    holds a number, because the others are taken for offsets.
    """
    fields = (changes[n] if n in changes else stored(child(old, n)) for n in range(known_slots))
    newer = range(known_slots, _slot_count(old) if old else 0)
    return Table((*fields,), {n: old.Pos + offset_of(old, n) for n in newer if offset_of(old, n)})


def stored(old: Any) -> Stored | None:
    return Stored(int(old.Pos)) if old else None


def packed(root: Table, identifier: bytes, old: bytes = b"") -> bytes:
    """Serialize `root`. Offsets point only forward, so `old` goes behind the new tables."""
    builder = flatbuffers.Builder(len(old) + 1024)
    start = 0
    if old:
        builder.Prep(_ALIGNMENT, len(old))
        start = builder.CreateByteVector(old) - 4
    builder.Finish(_pack(builder, root, start), file_identifier=identifier)
    return bytes(builder.Output())


def _pack(builder: flatbuffers.Builder, value: object, start: int) -> int:
    if isinstance(value, Stored):
        return start - value.position
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, list):
        offsets = [_pack(builder, item, start) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
    if not isinstance(value, Table):
        return int(builder.CreateNumpyVector(value))
    present = {slot: item for slot, item in enumerate(value.fields) if item is not None}
    children = {
        slot: _pack(builder, item, start)
        for slot, item in present.items()
        if not isinstance(item, int | np.number)
    }
    builder.StartObject(max([len(value.fields), *(slot + 1 for slot in value.unknown)]))
    for slot, item in present.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        elif isinstance(item, np.number):
            getattr(builder, f"Prepend{item.dtype.name.title()}Slot")(slot, item.item(), 0)
        else:
            builder.PrependUint8Slot(slot, item, 0)
    # Nothing tells whether an unknown field is a number or an offset, so it cannot be copied.
    # The new table's vtable points at the old field instead, which is right for both.
    for slot, position in value.unknown.items():
        if builder.Offset() + _ALIGNMENT - (start - position) > _LONGEST_TABLE:
            raise CannotError(
                "Its metadata has fields of a newer schema, which a repair would lose. Correct it "
                "with the tool that wrote it."
            )
        builder.current_vtable[slot] = start - position
    return int(builder.EndObject())


def root_of(content: bytes | bytearray | memoryview) -> Any:
    return flatbuffers.table.Table(content, int.from_bytes(content[:4], "little"))


def offset_of(parent: Any, slot: int) -> int:
    """Return where the field is within its table, or 0 if the field or the table is absent."""
    return int(parent.Offset(4 + 2 * slot)) if parent else 0


def child(parent: Any, slot: int) -> Any:
    offset = offset_of(parent, slot)
    return _at(parent, parent.Pos + offset) if offset else None


def children(parent: Any, slot: int, most: int = _MOST_ENTRIES) -> list[Any]:
    offset = offset_of(parent, slot)
    count = min(parent.VectorLen(offset), most) if offset else 0
    return [_at(parent, parent.Vector(offset) + 4 * n) for n in range(count)]


def string_of(parent: Any, slot: int) -> str:
    offset = offset_of(parent, slot)
    return _string_at(parent, parent.Pos + offset) if offset else ""


def strings_of(parent: Any, slot: int) -> list[str]:
    count = len(children(parent, slot))
    return [
        _string_at(parent, parent.Vector(offset_of(parent, slot)) + 4 * n) for n in range(count)
    ]


def byte_of(parent: Any, slot: int) -> int:
    return int(parent.GetSlot(4 + 2 * slot, 0, number_types.Uint8Flags)) if parent else 0


def _at(parent: Any, pointer: int) -> Any:
    return flatbuffers.table.Table(parent.Bytes, parent.Indirect(pointer))


def _string_at(parent: Any, pointer: int) -> str:
    return str(parent.String(pointer).decode(errors="replace"))


def _slot_count(old: Any) -> int:
    vtable = old.Pos - old.Get(number_types.SOffsetTFlags, old.Pos)
    return int(old.Get(number_types.VOffsetTFlags, vtable)) // 2 - 2
