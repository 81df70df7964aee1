"""Protobuf messages for which there is no class."""

from google.protobuf.wrappers_pb2 import BytesValue


def with_tag(number: int, content: bytes) -> bytes:
    """As a length-delimited field, which only its tag sets apart from another."""
    return bytes([number << 3 | 2]) + bytes(BytesValue(value=content).SerializeToString()[1:])
