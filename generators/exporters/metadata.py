"""Adds an object detector's metadata to a TFLite file: normalization, output roles and labels."""

import io
import zipfile

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from generators.specs import Spec
from ssdgate.formats.tflite import schemas as s

_LABELS = "labelmap.txt"


def with_metadata(content: bytes, spec: Spec) -> bytes:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(_metadata(spec), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or []), entry]
    # Associated files are a zip archive appended to the flatbuffer.
    file = io.BytesIO(bytes(flatbuffer_utils.convert_object_to_bytearray(model)))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_LABELS), "\n".join(spec.labels) + "\n")
    return file.getvalue()


def _metadata(spec: Spec) -> bytes:
    image = s.TensorMetadata(
        name="image",
        content=s.Content(properties=s.Image(color_space=s.RGB)),
        process_units=[s.ProcessUnit(options=s.Normalization(mean=spec.mean, std=spec.std))],
    )
    outputs = [
        s.TensorMetadata(name=name, content=s.Content(properties=s.Feature()))
        for name in ("location", "category", "score", "number of detections")
    ]
    outputs[0].content.properties = s.BoundingBox(index=[1, 0, 3, 2], type=s.BOUNDARIES)
    outputs[1].associated_files = [s.AssociatedFile(name=_LABELS, type=s.VALUE_LABELS)]
    root = s.ModelMetadata(name=spec.name, description=spec.summary, min_parser_version="1.0.0")
    root.subgraphs = [s.SubGraphMetadata(inputs=[image], outputs=outputs)]
    return root.pack(b"M001")
