"""Images are read as a person sees them, or are named as unreadable."""

import numpy as np
import pytest
from PIL import Image

from ssdgate.images.files import UnreadableImageError, as_picture, find_images, open_picture

ORANGE = [200, 100, 0]


def seen(path, size=(24, 32)):
    return open_picture(path).pixels(size).astype(float)


def test_every_kind_is_found_in_any_case_and_subfolder(tmp_path):
    names = ["a.JPG", "b.Png", "été [1]/c.bmp", "été [1]/d.WEBP", "été [1]/e.tif"]
    (tmp_path / "été [1]").mkdir()
    (tmp_path / "été [1]" / "loop").symlink_to(tmp_path)
    for name in names:
        Image.new("RGB", (16, 16), tuple(ORANGE)).save(tmp_path / name)
    for name in ("Thumbs.db", "._a.JPG"):
        (tmp_path / name).write_bytes(b"\0")
    found = find_images(tmp_path)
    assert [*found] == names
    for path in found.values():
        assert seen(path).mean(axis=(0, 1)) == pytest.approx(ORANGE, abs=4)


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (Image.fromarray(np.full((4, 4), 0x8080, np.uint16)), "png", [128] * 3),
        (Image.fromarray(np.full((4, 4), 0x8080, np.uint16)), "tif", [128] * 3),
        (Image.fromarray(np.full((4, 4), 0.2, np.float32)), "tif", [51] * 3),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "png", [255] * 3),
        (Image.new("LA", (4, 4), (10, 255)), "png", [10] * 3),
        (Image.new("RGB", (4, 4), tuple(ORANGE)).quantize(), "png", ORANGE),
    ],
)
def test_depths_alpha_and_palettes(image, suffix, colour, tmp_path):
    image.save(tmp_path / f"a.{suffix}")
    assert seen(tmp_path / f"a.{suffix}")[0, 0].tolist() == colour


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    Image.new("1", (14_000, 14_000)).save(tmp_path / "vast.png")
    with pytest.raises(UnreadableImageError, match=r"vast\.png .*exceeds limit"):
        open_picture(tmp_path / "vast.png")


def test_without_antialiasing_each_pixel_comes_from_its_four_neighbours():
    y, x, channel = np.indices((9, 20, 3))
    picture = as_picture((10 * y + 4 * x + 30 * channel).astype(np.uint8))
    y, x, channel = np.indices((3, 5, 3))
    # The centres of the new pixels lie at 3y + 1 and 4x + 1.5, and the image is linear in both.
    expected = 10 * (3 * y + 1) + 4 * (4 * x + 1.5) + 30 * channel
    assert (picture.resized((3, 5), "stretch", antialias=False) == expected).all()
