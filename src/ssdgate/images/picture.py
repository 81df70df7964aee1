"""An input image. It is decoded once and resized once per size, so all exports get equal pixels."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Size = tuple[int, int]  # height, width
Pixels = NDArray[Any]  # height x width x 3, RGB, uint8
Resize = Literal["stretch", "pad", "letterbox"]  # pad: below and to the right; letterbox: all round


def width_by_height(size: Size) -> str:
    return f"{size[1]}x{size[0]}"


def picture_of(name: str, image: Image.Image) -> "Picture":
    def resized(size: Size) -> Pixels:
        return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))

    def sampled(size: Size) -> Pixels:
        shrinks = size[0] < image.height or size[1] < image.width
        return _interpolate(np.asarray(image), size) if shrinks else resized(size)

    return Picture(name, resized, image.size[::-1], sampled, image)


def _interpolate(pixels: Pixels, size: Size) -> Pixels:
    """Resize from the four nearest pixels alone, as OpenCV's INTER_LINEAR does."""
    # Each row is taken as a flat run of values, because NumPy is slow along a short last axis.
    values = pixels.reshape(len(pixels), -1)
    for axis, stride in enumerate((1, 3)):
        before, after, weights = _neighbours(pixels.shape[axis], size[axis], stride)
        first = values.take(before, axis)
        values = np.subtract(values.take(after, axis), first, dtype=np.float32)
        values *= weights if axis else weights[:, None]
        values += first
    return np.asarray(values + 0.5, np.uint8).reshape(*size, 3)


@lru_cache
def _neighbours(old: int, new: int, stride: int) -> tuple[NDArray[Any], ...]:
    """Return the two old positions that each new value lies between, and the second's weight."""
    places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    pair = places.astype(int), np.minimum(places.astype(int) + 1, old - 1)
    positions = ((pixels[:, None] * stride + np.arange(stride)).ravel() for pixels in pair)
    return *positions, (places % 1).astype(np.float32).repeat(stride)


class Picture:
    def __init__(
        self,
        name: str,
        draw: Callable[[Size], Pixels],
        size: Size = (480, 640),
        sample: Callable[[Size], Pixels] | None = None,
        image: Image.Image | None = None,
    ) -> None:
        """`sample` is `draw` without antialiasing, if that makes a difference."""
        self.name, self.size = name, size
        self.image = image  # as it was decoded, which for a large JPEG is smaller than `size`
        self.pixels = cache(draw)
        self._sampled = cache(sample) if sample else self.pixels

    def resized(
        self,
        size: Size,
        resize: Resize,
        fill: tuple[float, ...] = (0, 0, 0),
        *,
        antialias: bool = True,
    ) -> Pixels:
        draw = self.pixels if antialias else self._sampled
        if resize == "stretch":
            return draw(size)
        top, left, height, width = self._place(size, resize)
        row = np.full((1, size[1], 3), np.rint(np.clip(fill, 0, 255)), np.uint8)
        canvas = row.repeat(size[0], axis=0)  # several times faster than filling it pixel by pixel
        canvas[top : top + height, left : left + width] = draw((height, width))
        return canvas

    def to_image_coords(self, boxes: NDArray[Any], size: Size, resize: Resize) -> NDArray[Any]:
        """Convert boxes normalized to the model's input into boxes normalized to this image."""
        if resize == "stretch":
            return boxes
        top, left, height, width = self._place(size, resize)
        return np.asarray((boxes * (size * 2) - (top, left) * 2) / ((height, width) * 2))

    def _place(self, size: Size, resize: Resize) -> tuple[int, int, int, int]:
        """Return the top, left, height and width of the image inside the padded input."""
        scale = min(size[0] / self.size[0], size[1] / self.size[1])
        height, width = (max(round(side * scale), 1) for side in self.size)
        if resize == "pad":
            return 0, 0, height, width
        return (size[0] - height) // 2, (size[1] - width) // 2, height, width
