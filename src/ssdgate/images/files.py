"""The user's image files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ssdgate.errors import UsageError
from ssdgate.images.picture import Picture, Pixels, Size

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


class UnreadableImageError(Exception):
    """The message names the file and the decoder's complaint."""


def find_images(folder: Path) -> tuple[Path, ...]:
    if not folder.exists():
        raise UsageError(f"--images {folder}: no such folder. Check the path.")
    files = sorted(folder.rglob("*")) if folder.is_dir() else [folder]
    found = tuple(
        path
        for path in files
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()
    )
    if not found:
        raise UsageError(
            f"--images {folder}: no image found. Give a folder of {', '.join(_SUFFIXES)} files."
        )
    return found


def open_picture(path: Path) -> Picture:
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):
            # Pillow's own conversion clips 16-bit values to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(f"{path.name} ({error})") from error

    def resized(size: Size) -> Pixels:
        return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))

    return Picture(path.name, resized, image.size[::-1])
