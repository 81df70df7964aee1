"""TFLite metadata for an object detector: normalization, output roles and labels.

Its own writer, tflite-support, cannot be installed beside a current protobuf. So the few tables
are built here, by the slot numbers of metadata_schema.fbs.
"""

import io
import zipfile

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from generators.specs import Spec
from ssdgate.formats.tflite.tables import Table, packed, table

_LABELS = "labelmap.txt"
_FEATURE, _IMAGE, _BOUNDING_BOX = 1, 2, 3  # ContentProperties
_RGB = _NORMALIZATION = _BOUNDARIES = 1
_TENSOR_VALUE_LABELS = 3


def with_metadata(content: bytes, spec: Spec) -> bytes:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(_describe(spec), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]
    # Associated files are a zip archive appended to the flatbuffer.
    file = io.BytesIO(bytes(flatbuffer_utils.convert_object_to_bytearray(model)))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_LABELS), "\n".join(spec.labels) + "\n")
    return file.getvalue()


def _describe(spec: Spec) -> bytes:
    def tensor(name: str, content: Table, units: object = None, files: object = None) -> Table:
        return table(name, None, None, content, units, None, files)

    mean, std = (np.array(values, np.float32) for values in (spec.mean, spec.std))
    image = tensor("image", table(_IMAGE, table(_RGB)), [table(_NORMALIZATION, table(mean, std))])
    corners = table(np.array([1, 0, 3, 2], np.uint32), _BOUNDARIES)
    feature = table(_FEATURE, table())
    outputs = [
        tensor("location", table(_BOUNDING_BOX, corners)),
        tensor("category", feature, files=[table(_LABELS, None, _TENSOR_VALUE_LABELS)]),
        tensor("score", feature),
        tensor("number of detections", feature),
    ]
    subgraph = table(None, None, [image], outputs)
    root = table(spec.name, spec.summary, None, [subgraph], None, None, None, "1.0.0")
    return packed(root, b"M001")
