"""Builds flatbuffer tables, which may point into an existing file."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from ssdgate.detection.types import Array

_LAST_ONE_BYTE_CODE = 127
_ALIGNMENT = 16


class Tables:
    """Offsets point only forward, so the old file goes at the end and new tables ahead of it."""

    def __init__(self, old: bytes = b"") -> None:
        self._builder = flatbuffers.Builder(2 * len(old) + 256)
        self._start = self.data(old) - 4 if old else 0

    def old(self, table: Any) -> int:
        return self._start - int(table._tab.Pos)

    def old_field(self, table: Any, slot: int) -> int:
        """What that field points to; 0 if it is not set."""
        tab = table._tab
        offset = tab.Offset(4 + 2 * slot)
        return self._start - int(tab.Indirect(tab.Pos + offset)) if offset else 0

    def data(self, content: bytes) -> int:
        self._builder.Prep(_ALIGNMENT, len(content))
        return int(self._builder.CreateByteVector(content))

    def integers(self, values: Sequence[int] | Array) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, np.int32)))

    def string(self, text: str) -> int:
        return int(self._builder.CreateString(text))

    def vector(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def table(self, kind: str, **fields: int) -> int:
        getattr(tflite, f"{kind}Start")(self._builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(self._builder, value)
        return int(self._builder.EndObject())

    def operator_code(self, code: int, version: int = 1) -> int:
        return self.table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(code, _LAST_ONE_BYTE_CODE),
            BuiltinCode=code,
            Version=version,
        )

    def model(
        self, codes: Sequence[int], subgraphs: Sequence[int], buffers: Sequence[int]
    ) -> bytes:
        root = self.table(
            "Model",
            Version=3,
            OperatorCodes=self.vector(codes),
            Subgraphs=self.vector(subgraphs),
            Buffers=self.vector(buffers),
        )
        self._builder.Finish(root, file_identifier=b"TFL3")
        return bytes(self._builder.Output())
