"""Encodes pixels for a graph whose input is a string."""

import io

from PIL import Image

from ssdgate.base.protobuf import with_tag
from ssdgate.images.picture import Pixels


def as_image_file(pixels: Pixels) -> bytes:
    """Encode pixels as PNG, which is lossless and which even DecodeJpeg reads."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def as_example(pixels: Pixels) -> bytes:
    """Encode pixels as a tf.train.Example with the one feature `image/encoded`."""
    feature = with_tag(1, with_tag(1, as_image_file(pixels)))
    return with_tag(1, with_tag(1, with_tag(1, b"image/encoded") + with_tag(2, feature)))
