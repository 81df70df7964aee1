"""Scenes with objects of the sizes and colours that a model detects, and their ground truth."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from generators.design import OBJECT_SIDES
from generators.specs import MAX_DETECTIONS, Spec
from ssdgate.images.scenes import Colour, Scene, Shape

Random = np.random.RandomState


@dataclass(frozen=True)
class LabelledScene:
    scene: Scene
    labels: tuple[tuple[int, ...], ...]  # the classes of each shape


@dataclass(frozen=True)
class _Object:
    """A rectangle to draw. Its centre and sides are in pixels, with y first."""

    centre: tuple[float, float]
    sides: tuple[float, float]
    colours: tuple[int, ...]
    stride: int


def ordinary(spec: Spec, random: Random) -> LabelledScene:
    """Draw up to four objects inside the image, in sizes that the model detects."""
    objects: list[_Object] = []
    for _ in range(12):
        stride = spec.detecting_strides[random.randint(len(spec.detecting_strides))]
        height, width = (stride * random.uniform(*OBJECT_SIDES, 2)).tolist()
        y = random.uniform(height / 2, spec.size[0] - height / 2)
        x = random.uniform(width / 2, spec.size[1] - width / 2)
        new = _Object((y, x), (height, width), (random.randint(3),), stride)
        same_colour = sum(other.colours == new.colours for other in objects)
        apart = all(_apart(spec, new, other) for other in objects)
        if len(objects) < 4 and same_colour < 2 and apart:
            objects.append(new)
    return _paint(spec, random, objects)


def crowded(spec: Spec, random: Random) -> LabelledScene:
    """Draw one object more than an SSD's max detections. A green, off-centre one scores lowest."""
    rows, columns = (range(0, side // spec.detecting_strides[0], 2) for side in spec.size)
    cells = [(row, column, (row + column) // 2 % 3) for row, column in product(rows, columns)]
    cells = [cells[n] for n in np.argsort(random.uniform(size=len(cells)))][: MAX_DETECTIONS + 1]
    weakest = next((cell for cell in cells if cell[2] == 1), None)
    objects = []
    for row, column, colour in cells:
        middle = 0.9 if (row, column, colour) == weakest else 0.6
        objects.append(_at_cell(spec, row + middle, column + middle, (colour,), 1.15))
    return _paint(spec, random, objects)


def overlapping(spec: Spec, random: Random) -> LabelledScene:
    """Draw a yellow object, which is both red and green. Class-blind NMS keeps only one."""
    row, column = random.randint(1, 4, 2) + random.uniform(0.7, 0.85, 2)
    # On a finer map, rounding to pixels could leave just one of the colours large enough.
    stride = max(spec.detecting_strides[0], 16)
    yellow = _Object((row * stride, column * stride), (1.3 * stride,) * 2, (0, 1), stride)
    return _paint(spec, random, [yellow])


def on_the_edge(spec: Spec, random: Random) -> LabelledScene:
    """Draw two objects that the image's edge cuts, so that their boxes need clipping."""
    along = random.uniform(2.3, 4.7)
    objects = [_at_cell(spec, 0.45, along, (0,), 1.4), _at_cell(spec, along, 0.45, (2,), 1.4)]
    return _paint(spec, random, objects)


def empty(spec: Spec, random: Random) -> LabelledScene:
    return _paint(spec, random, [])


SceneMaker = Callable[[Spec, Random], LabelledScene]


def _at_cell(
    spec: Spec, row: float, column: float, colours: tuple[int, ...], side: float
) -> _Object:
    stride = spec.detecting_strides[0]
    return _Object((row * stride, column * stride), (side * stride,) * 2, colours, stride)


def _apart(spec: Spec, a: _Object, b: _Object) -> bool:
    """Return whether two objects do not overlap, and share no 3x3 window if they share a box."""
    share_a_box = a.colours == b.colours or spec.has_one_box_per_cell
    gap = max(abs(a.centre[n] - b.centre[n]) - (a.sides[n] + b.sides[n]) / 2 for n in (0, 1))
    return gap >= (1.5 * max(a.stride, b.stride) if share_a_box else 1)


def _paint(spec: Spec, random: Random, objects: list[_Object]) -> LabelledScene:
    def colour(lows: list[int], spread: int) -> Colour:
        red, green, blue = (low + random.randint(spread) for low in lows)
        return red, green, blue

    shapes = []
    for item in objects:
        (y, x), (height, width) = (
            np.divide(item.centre, spec.size),
            np.divide(item.sides, spec.size),
        )
        box = np.clip([y - height / 2, x - width / 2, y + height / 2, x + width / 2], 0, 1)
        high, spread = (200, 56) if len(item.colours) == 1 else (240, 16)
        lows = [high if channel in item.colours else 0 for channel in range(3)]
        shapes.append(Shape(tuple(box.tolist()), colour(lows, spread)))
    # The background is a random grey gradient, so that calibration sees all pixel values.
    greys = [colour([random.randint(0, 227)] * 3, 30) for _ in range(2)]
    labels = tuple(tuple(spec.colour_classes[c] for c in item.colours) for item in objects)
    return LabelledScene(Scene(greys[0], greys[1], tuple(shapes)), labels)
