"""Ground truth, in one form for every format."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

Id = int | str


@dataclass(frozen=True)
class Truth:
    category: Id
    box: tuple[float, float, float, float]  # x, y, width, height, in the units of its image's size
    area: float
    crowd: bool = False  # detections inside it are ignored
    difficult: bool = False  # a detection that matches it is ignored

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.box, self.area))) or min(self.box[2:]) < 0:
            raise ValueError(f"a box has x, y, width and height {self.box}")

    @classmethod
    def from_corners(
        cls, category: Id, corners: Iterable[float], *, crowd: bool = False, difficult: bool = False
    ) -> "Truth":
        left, top, right, bottom = corners
        width, height = right - left, bottom - top
        return cls(category, (left, top, width, height), width * height, crowd, difficult)


@dataclass(frozen=True)
class Annotated:
    names: tuple[str, ...]  # the names that its image file may have, the likeliest first
    size: tuple[float, float] | None  # height, width
    truths: tuple[Truth, ...]


@dataclass(frozen=True)
class Annotations:
    images: tuple[Annotated, ...]
    categories: dict[Id, str]

    @classmethod
    def by_names(cls, images: Iterable[Annotated]) -> "Annotations":
        """Collect annotations of a format that lists no categories, using the names as ids."""
        images = tuple(images)
        names = sorted({str(truth.category) for image in images for truth in image.truths})
        return cls(images, {name: name for name in names})


UNIT_SIZE = (1.0, 1.0)  # the size of an image whose boxes are normalized to 0..1
_OVERHANG = 0.05  # tools let a normalized box leave its image by this much


def is_normalized(values: Iterable[float]) -> bool:
    return all(-_OVERHANG <= value <= 1 + _OVERHANG for value in values)


def with_units(annotations: Annotations) -> Annotations:
    """Mark the images whose boxes are normalized to 0..1, in a format that usually has pixels.

    No real object lies within an image's first pixel. But in a file that has pixels elsewhere,
    corners that are all 0 or 1 are a placeholder, and are left alone.
    """

    def corners(*images: Annotated) -> Iterator[float]:
        for x, y, width, height in (truth.box for image in images for truth in image.truths):
            yield from (x, y, x + width, y + height)

    throughout = is_normalized(corners(*annotations.images))
    images = (
        replace(image, size=UNIT_SIZE)
        if (own := [*corners(image)])
        and is_normalized(own)
        and (throughout or any(value % 1 for value in own))
        else image
        for image in annotations.images
    )
    return replace(annotations, images=tuple(images))


def clean_name(name: object) -> str:
    """Return a category's name with composed accents and ordinary single spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def size_of(height: float, width: float) -> tuple[float, float] | None:
    return (height, width) if 0 < height < math.inf and 0 < width < math.inf else None


def around(points: list[float]) -> list[float]:
    """Return the corners of a polygon's bounding box. The points are x, y, x, y and so on."""
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]
