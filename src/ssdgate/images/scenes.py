"""Generated scenes of coloured shapes on a gradient, which can be rendered at any size."""

from dataclasses import dataclass

import numpy as np

from ssdgate.base.wording import plural
from ssdgate.images.picture import Picture, Pixels, Size

Colour = tuple[int, int, int]

_DEFAULT_SCENES = 16


@dataclass(frozen=True)
class Shape:
    box: tuple[float, float, float, float]  # ymin, xmin, ymax, xmax, normalized to 0..1
    colour: Colour
    oval: bool = False


@dataclass(frozen=True)
class Scene:
    top_left: Colour
    bottom_right: Colour
    shapes: tuple[Shape, ...] = ()

    def render(self, size: Size) -> Pixels:
        y = ((np.arange(size[0]) + 0.5) / size[0])[:, None]
        x = ((np.arange(size[1]) + 0.5) / size[1])[None, :]
        # With equal slopes, all anchors along a diagonal would see the same background and tie.
        blend = (0.625 * y + 0.375 * x)[..., None]
        start, end = np.array(self.top_left), np.array(self.bottom_right)
        pixels: Pixels = np.rint(start + (end - start) * blend).astype(np.uint8)
        for shape in self.shapes:
            top, left, bottom, right = shape.box
            v = (2 * y - top - bottom) / (bottom - top)
            u = (2 * x - left - right) / (right - left)
            inside = u * u + v * v < 1 if shape.oval else (abs(u) < 1) & (abs(v) < 1)
            pixels[inside] = shape.colour
        return pixels

    def __str__(self) -> str:
        shapes = plural(len(self.shapes), "shape")
        return f"a scene of {shapes} on {self.top_left} to {self.bottom_right}"

    def picture(self, name: str) -> Picture:
        return Picture(name, self.render)


def black_picture() -> Picture:
    return Scene((0, 0, 0), (0, 0, 0)).picture("a black image")


def default_pictures(seed: int = 0, count: int = _DEFAULT_SCENES) -> list[Picture]:
    """Return the scenes on which a release is checked when the user gives no images."""
    random = np.random.RandomState(seed)  # the one NumPy stream that never changes
    return [_random_scene(random).picture(f"generated scene {n}") for n in range(count)]


def _random_scene(random: np.random.RandomState) -> Scene:
    def colour(low: int, high: int) -> Colour:
        red, green, blue = random.randint(low, high, 3).tolist()
        return red, green, blue

    shapes = []
    # Largest first, so that none is hidden.
    for side in sorted(random.uniform(0.12, 0.5, random.randint(3, 7)), reverse=True):
        height, width = (side * random.uniform(0.8, 1.2, 2)).tolist()
        top, left = random.uniform(0, 1 - height), random.uniform(0, 1 - width)
        box = (top, left, top + height, left + width)
        shapes.append(Shape(box, colour(0, 256), oval=bool(random.randint(2))))
    return Scene(colour(70, 190), colour(70, 190), tuple(shapes))
