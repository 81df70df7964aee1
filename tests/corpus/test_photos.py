"""Real photos in odd encodings are read as a person sees them."""

import numpy as np
import pytest
from PIL import Image

from ssdgate.images.files import open_picture


def seen(path, size=(24, 32)):
    return open_picture(path).pixels(size).astype(float)


@pytest.mark.parametrize(
    ("odd", "plain", "within"),
    [
        *((f"odd/Landscape_{n}.jpg", "odd/Landscape_1.jpg", 2) for n in (3, 6, 8)),
        (
            "odd/pil_sample_cmyk.jpg",
            "odd/pil_sample_rgb.jpg",
            5,
        ),  # only the twin has a colour profile
        ("odd/pil123p.png", "odd/pil123rgba.png", 4),
        ("odd/derived_bus_exif6.jpg", "coco/000000000471.jpg", 2),
        ("odd/derived_bus_cmyk.jpg", "coco/000000000471.jpg", 2),
    ],
)
def test_odd_photo_looks_like_its_plain_twin(odd, plain, within, corpus):
    photos = corpus / "public" / "photos"
    assert np.abs(seen(photos / odd) - seen(photos / plain)).mean() < within


def test_grey_photos_keep_their_tones(corpus):
    photos = corpus / "public" / "photos"
    luma = seen(photos / "coco/000000000471.jpg") @ [0.299, 0.587, 0.114]
    assert np.abs(seen(photos / "odd/derived_bus_grey16.png")[..., 0] - luma).mean() < 2
    stored = np.asarray(Image.open(photos / "odd/hopper_gray.jpg"))
    assert (seen(photos / "odd/hopper_gray.jpg", stored.shape) == stored[..., None]).all()
