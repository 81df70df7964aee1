"""Writes the images on which an application is tested. Each kind shows other mistakes."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from ssdgate.base.errors import UsageError
from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture, Size, picture_of
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.release import Release

_PLAIN, _WIDE, _TALL, _TURNED = 24, 6, 6, 8
_SHORT_SIDE = 0.625  # of a wide or tall image, for a model that pads its input
# How a camera stores the pixels under each EXIF orientation.
_STORED = {6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}


def write_test_images(release: Release, folder: Path, spec: IOSpec | None = None) -> list[Path]:
    """Write the test images for `spec`, by default the reference's, and return their paths.

    They are made from the release's images, or else from generated scenes. PNG files of the model's
    own size rule out decoding and resizing. Wide and tall ones then show how the application
    resizes, and JPEG files whether it follows their EXIF orientation.
    """
    spec = spec or next((e for e in release.exports if e.runtime), release.exports[0]).spec
    size, paths = spec.size.value, list[Path]()
    pictures = _pictures(release, max(size))
    folder.mkdir(parents=True, exist_ok=True)

    def save(image: Image.Image, name: str, **options: object) -> None:
        paths.append(folder / f"{len(paths) + 1:02}-{name}")
        image.save(paths[-1], None, compress_level=1, **options)

    for picture in pictures:
        save(_fitted(picture, size, spec), "plain.png")
    # With nothing to find, a model may leave old values in the rows past its count.
    save(_fitted(black_picture(), size, spec), "black.png")
    others = iter(pictures)
    for name, count in (("wide", _WIDE), ("tall", _TALL)):
        for picture in islice(others, count):
            save(_reshaped(picture, spec, wide=name == "wide"), f"{name}.png")
    for number, picture in enumerate(islice(others, _TURNED)):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation = [*_STORED][number % len(_STORED)]
        stored = _fitted(picture, size, spec).transpose(_STORED[orientation])
        # Decoders differ most in how they restore subsampled colours.
        save(stored, "turned.jpg", exif=exif, quality=95, subsampling=0)
    return paths


def _fitted(picture: Picture, size: Size, spec: IOSpec) -> Image.Image:
    return Image.fromarray(picture.resized(size, spec.resize.value, spec.pad_value or (0, 0, 0)))


def _reshaped(picture: Picture, spec: IOSpec, *, wide: bool) -> Image.Image:
    """Return an image of another shape than the model's.

    Its pixels are doubled, so that every resize kernel shrinks it to nearly the same input.
    """
    image, (x, y) = _fitted(picture, spec.size.value, spec), (2, 1) if wide else (1, 2)
    if spec.resize.value != "stretch":  # a crop leaves the objects at a size that the model finds
        margin = round((image.height if wide else image.width) * (1 - _SHORT_SIDE) / 2)
        image, x, y = ImageOps.crop(image, (0, margin) if wide else (margin, 0)), 2, 2
    return image.resize((image.width * x, image.height * y), Image.Resampling.NEAREST)


def _pictures(release: Release, side: int) -> list[Picture]:
    """Return `_PLAIN` pictures. Too few photos are filled up with mirrored and cropped copies."""
    if not release.images:
        return default_pictures(count=_PLAIN)
    if not (photos := [*islice(_photos(release, side), _PLAIN)]):
        raise UsageError("None of the images can be read. Give --images a folder of photos.")
    pictures = [*photos]
    while len(pictures) < _PLAIN:
        copy, number = divmod(len(pictures), len(photos))
        scale = min(2 * side / max(photos[number].size), 1)
        height, width = (max(round(length * scale), 8) for length in photos[number].size)
        image = Image.fromarray(photos[number].pixels((height, width)))
        image = ImageOps.crop(image, min(height, width) * (copy // 2) // 64)
        pictures.append(picture_of("a copy", ImageOps.mirror(image) if copy % 2 else image))
    return pictures


def _photos(release: Release, side: int) -> Iterator[Picture]:
    """Yield the readable photos, first those that are spread evenly over the folder."""
    files = [*release.images.values()]
    step = max(len(files) // _PLAIN, 1)
    for path in (path for start in range(step) for path in files[start::step]):
        try:
            yield open_picture(path, needed=side)
        except UnreadableImageError:
            continue
