"""TFLite metadata for an object detector: normalization, output roles and labels.

Its own writer, tflite-support, cannot be installed beside a current protobuf. So the few tables
are built here, by the slot numbers of metadata_schema.fbs.
"""

import io
import zipfile
from dataclasses import dataclass

import flatbuffers
import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from generators.specs import Spec

_LABELS = "labelmap.txt"
_FEATURE, _IMAGE, _BOUNDING_BOX = 1, 2, 3  # ContentProperties
_RGB = _NORMALIZATION = _BOUNDARIES = 1
_TENSOR_VALUE_LABELS = 3


@dataclass(frozen=True)
class _Table:
    """Fields by slot: None, a one-byte enum, a string, an array, a table or a list of tables."""

    fields: tuple[object, ...]


def _table(*fields: object) -> _Table:
    return _Table(fields)


def with_metadata(content: bytes, spec: Spec) -> bytes:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(_describe(spec), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]
    # Associated files are a zip archive appended to the flatbuffer.
    packed = io.BytesIO(bytes(flatbuffer_utils.convert_object_to_bytearray(model)))
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_LABELS), "\n".join(spec.labels) + "\n")
    return packed.getvalue()


def _describe(spec: Spec) -> bytes:
    def tensor(name: str, content: _Table, units: object = None, files: object = None) -> _Table:
        return _table(name, None, None, content, units, None, files)

    half = np.array([127.5], np.float32)
    image = tensor(
        "image", _table(_IMAGE, _table(_RGB)), [_table(_NORMALIZATION, _table(half, half))]
    )
    corners = _table(np.array([1, 0, 3, 2], np.uint32), _BOUNDARIES)
    feature = _table(_FEATURE, _table())
    outputs = [
        tensor("location", _table(_BOUNDING_BOX, corners)),
        tensor("category", feature, files=[_table(_LABELS, None, _TENSOR_VALUE_LABELS)]),
        tensor("score", feature),
        tensor("number of detections", feature),
    ]
    subgraph = _table(None, None, [image], outputs)
    root = _table(spec.name, spec.summary, None, [subgraph], None, None, None, "1.0.0")
    builder = flatbuffers.Builder(1024)
    builder.Finish(_pack(builder, root), file_identifier=b"M001")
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
    if not isinstance(value, _Table):
        return int(builder.CreateNumpyVector(value))
    present = {slot: field for slot, field in enumerate(value.fields) if field is not None}
    children = {slot: _pack(builder, f) for slot, f in present.items() if not isinstance(f, int)}
    builder.StartObject(len(value.fields))
    for slot, field in present.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            builder.PrependUint8Slot(slot, field, 0)
    return int(builder.EndObject())
