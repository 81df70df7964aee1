"""TFRecords of tf.train.Examples, read without TensorFlow."""

import glob
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from ssdgate.base import limits
from ssdgate.base.paths import files_under
from ssdgate.base.protobuf import masked_crc

Features = dict[str, list[Any]]

_HEADER = struct.Struct("<QI")
_MESSAGES = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
message_type { name: "Feature"
    field { name: "bytes" number: 1 type_name: "Bytes" }
    field { name: "floats" number: 2 type_name: "Floats" }
    field { name: "integers" number: 3 type_name: "Integers" } }
message_type { name: "Entry"
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "entry" number: 1 label: 3 type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


def find_records(path: Path) -> list[Path]:
    """Return the TFRecord files at a path, which is a file, a folder or a prefix of shards."""
    shards = f"{glob.escape(path.name)}-*-of-*"
    files = files_under(path) if path.exists() else path.parent.glob(shards)
    return sorted(f for f in files if "tfevents" not in f.name and _is_a_record(f))


def read_examples(files: Sequence[Path]) -> Iterator[tuple[str, Features]]:
    """Yield each example with a unique name. Raise ValueError if a file is damaged."""
    seen: Counter[str] = Counter()
    for file in files:
        for number, content in enumerate(_records(file), 1):
            try:
                entries = _example_type().FromString(content).features.entry
            except DecodeError as error:
                message = f"record {number} of {file.name} is not a tf.train.Example"
                raise ValueError(message) from error
            features = {
                e.key: [*e.feature.bytes.value, *e.feature.floats.value, *e.feature.integers.value]
                for e in entries
            }
            stated = (features.get("image/filename") or [f"{file.name} {number}"])[0]
            name = stated.decode(errors="replace") if isinstance(stated, bytes) else str(stated)
            seen[name] += 1
            yield name if seen[name] == 1 else f"{name} ({seen[name]})", features


def _is_a_record(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
    except OSError:
        return False
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == masked_crc(header[:8])


def _records(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while header := file.read(_HEADER.size):
            length, check = _HEADER.unpack(header.ljust(_HEADER.size))
            valid = check == masked_crc(header[:8]) and length <= limits.ANNOTATION_BYTES
            content = file.read(length) if valid else b""
            if not valid or file.read(4) != struct.pack("<I", masked_crc(content)):
                raise ValueError(f"{path.name} is cut short or damaged")
            yield content


@cache
def _example_type() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
