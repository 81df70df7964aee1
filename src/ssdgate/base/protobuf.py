"""Reads and writes protobuf messages for which there is no generated class."""

from typing import Any

import google_crc32c
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import BytesValue


def raw_fields(message: bytes) -> list[tuple[int, Any]]:
    """Return the number and the undecoded value of each field."""
    return [(f.field_number, f.data) for f in UnknownFieldSet(Empty.FromString(message))]


def with_tag(number: int, content: bytes) -> bytes:
    """Encode bytes as the length-delimited field with this number."""
    return bytes([number << 3 | 2]) + bytes(BytesValue(value=content).SerializeToString()[1:])


def masked_crc(content: bytes) -> int:
    """Return the checksum that TensorFlow stores with records and variables."""
    crc = google_crc32c.value(content)
    return int(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
