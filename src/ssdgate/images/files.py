"""Finds the user's image files and decodes them as an image viewer would show them."""

import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under, shown
from ssdgate.images.picture import Picture, Pixels, picture_of

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
# These are found too, so that an unreadable one is reported and not silently skipped.
_RARER_SUFFIX = re.compile(r"\.(jfif|jpe|gif|ppm|pgm|heic|heif|avif|dng|jp2)")
# Pillow detects formats by content, and would run external programs for some other formats.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")

# The suffix of a scratch copy whose EXIF orientation is ignored, as TensorFlow ignores it.
AS_STORED = ".as-stored"

ImageLike = str | Path | Image.Image | Pixels | Picture


class UnreadableImageError(Exception):
    """An image cannot be decoded. The message gives the file and the decoder's error."""


def find_images(folder: Path) -> dict[str, Path]:
    """Return the image files under a folder, keyed by their paths within it."""
    if not folder.exists():
        raise UsageError(f"--images {folder}: no such folder. Check the path.")
    top = folder if folder.is_dir() else folder.parent
    found = {
        shown(path.relative_to(top)): path
        for path in files_under(folder)
        if path.suffix.lower() in _SUFFIXES or _RARER_SUFFIX.fullmatch(path.suffix.lower())
    }
    if not found:
        kinds = ", ".join(_SUFFIXES)
        raise UsageError(f"--images {folder}: no image found. Give a folder of {kinds} files.")
    return found


def open_picture(path: Path, name: str | None = None, *, needed: int = 0) -> Picture:
    """Decode an image. For speed, a JPEG is scaled down to no less than twice `needed` pixels."""
    name = name or path.name
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            full = stored.size
            if needed:
                stored.draft(None, (2 * needed, 2 * needed))
            decoded = stored.size
            if path.suffix != AS_STORED:
                ImageOps.exif_transpose(stored, in_place=True)
            image = _to_rgb(stored)
    except UnidentifiedImageError as error:
        raise UnreadableImageError(f"{name} (not JPEG, PNG, BMP, WebP or TIFF)") from error
    except Exception as error:  # on a damaged file, decoders raise errors of every type
        reason = getattr(error, "strerror", None) or error
        raise UnreadableImageError(f"{name} ({reason})") from error
    picture = picture_of(name, image)
    if decoded != full:
        picture.size = full[::-1] if image.size == decoded else full
    return picture


def is_turned(path: Path) -> bool:
    """Return whether the image's EXIF orientation would rotate or mirror its stored pixels."""
    return orientation_of(path) != 1


def orientation_of(path: Path) -> int:
    """Return the image's EXIF orientation, from 1 to 8."""
    if path.suffix == AS_STORED:
        return 1
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            # The base class reads only the header, where PNG's own method decodes the pixels.
            tag = Image.Image.getexif(stored).get(ExifTags.Base.Orientation, 1)
    except Exception:  # `open_picture` reports the damage
        return 1
    return int(tag) if tag in range(1, 9) else 1


def as_picture(image: ImageLike) -> Picture:
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | Path):
        return open_picture(Path(image))
    decoded = image if isinstance(image, Image.Image) else Image.fromarray(image)
    return picture_of("an image", _to_rgb(decoded))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these to white, or to black.
        values = np.nan_to_num(np.asarray(image, np.float32))
        full = next((f for f in (1, 255) if image.mode == "F" and values.max() <= f), 65535)
        image = Image.fromarray(np.rint(np.clip(values / full, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")
