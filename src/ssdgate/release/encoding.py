"""Pixels as the bytes that a graph with a string input decodes."""

import io

from google.protobuf.wrappers_pb2 import BytesValue
from PIL import Image

from ssdgate.images.picture import Pixels


def as_image_file(pixels: Pixels) -> bytes:
    """PNG is lossless, and even DecodeJpeg reads it."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def as_example(pixels: Pixels) -> bytes:
    """A tf.train.Example with the one feature `image/encoded`."""
    feature = _field(1, _field(1, as_image_file(pixels)))
    return _field(1, _field(1, _field(1, b"image/encoded") + _field(2, feature)))


def _field(number: int, content: bytes) -> bytes:
    # Only the tag sets one length-delimited field apart from another.
    return bytes([number << 3 | 2]) + bytes(BytesValue(value=content).SerializeToString()[1:])
