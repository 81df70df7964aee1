"""Flatbuffers with no schema at hand: each table is its fields, by slot."""

from dataclasses import dataclass

import flatbuffers
import numpy as np


@dataclass(frozen=True)
class Table:
    """A field is None, a one-byte enum, a NumPy number or array, a string, a table or tables."""

    fields: tuple[object, ...]


def table(*fields: object) -> Table:
    return Table(fields)


def packed(root: Table, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder(1024)
    builder.Finish(_pack(builder, root), file_identifier=identifier)
    return bytes(builder.Output())


def _pack(builder: flatbuffers.Builder, value: object) -> int:
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, list):
        offsets = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
    if not isinstance(value, Table):
        return int(builder.CreateNumpyVector(value))
    present = {slot: field for slot, field in enumerate(value.fields) if field is not None}
    children = {
        slot: _pack(builder, f) for slot, f in present.items() if not isinstance(f, int | np.number)
    }
    builder.StartObject(len(value.fields))
    for slot, field in present.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        elif isinstance(field, np.number):
            getattr(builder, f"Prepend{field.dtype.name.title()}Slot")(slot, field.item(), 0)
        else:
            builder.PrependUint8Slot(slot, field, 0)
    return int(builder.EndObject())
