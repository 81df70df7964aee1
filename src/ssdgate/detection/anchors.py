"""The anchors that a pipeline.config describes, as normalized (y, x, height, width)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array

Pair = tuple[float, float]
Size = tuple[int, int]


@dataclass(frozen=True)
class _Level:
    grid: Size
    step: Pair
    first_centre: Pair
    sides: Sequence[Pair]


@dataclass(frozen=True, kw_only=True)
class SsdAnchors:
    scales: tuple[float, ...]
    ratios: tuple[float, ...]
    interpolated_ratio: float
    reduce_lowest: bool
    base: Pair
    next_scale: float = 1.0  # the last layer's interpolated anchor lies between its scale and this

    def layouts(self, size: Size) -> Iterator[list[_Level]]:
        """Yield the levels for each usual first stride, which the config does not state."""
        unit = tuple(base * min(size) / side for base, side in zip(self.base, size, strict=True))
        for stride in (16, 8, 32, 4):
            levels = []
            for number, scale in enumerate(self.scales):
                rows, columns = _grid(size, stride << number)
                sides = [_sides(s, ratio, unit) for s, ratio in self._shapes(number, scale)]
                step = (1 / rows, 1 / columns)
                levels.append(_Level((rows, columns), step, (step[0] / 2, step[1] / 2), sides))
            yield levels

    def _shapes(self, level: int, scale: float) -> list[Pair]:
        if level == 0 and self.reduce_lowest:
            return [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
        between = math.sqrt(scale * (*self.scales, self.next_scale)[level + 1])
        extra = [(between, self.interpolated_ratio)] if self.interpolated_ratio > 0 else []
        return [*((scale, ratio) for ratio in self.ratios), *extra]


@dataclass(frozen=True, kw_only=True)
class MultiscaleAnchors:
    levels: range
    scale: float
    ratios: tuple[float, ...]
    per_octave: int

    def layouts(self, size: Size) -> Iterator[list[_Level]]:
        octave = [self.scale * 2 ** (n / self.per_octave) for n in range(self.per_octave)]
        levels = []
        for stride in (2**level for level in self.levels):
            step = (stride / size[0], stride / size[1])
            # The Object Detection API starts at 0 if the stride does not divide the image's side.
            y, x = (0.0 if side % stride else stride / side / 2 for side in size)
            sides = [_sides(scale, ratio, step) for ratio in self.ratios for scale in octave]
            levels.append(_Level(_grid(size, stride), step, (y, x), sides))
        yield levels


AnchorGenerator = SsdAnchors | MultiscaleAnchors


def generate_anchors(generator: AnchorGenerator, size: Size, count: int | None) -> Array | None:
    """Return exactly `count` anchors, or None if that is impossible. With no count, the usual."""
    for levels in generator.layouts(size):
        if count in (None, sum(math.prod(level.grid) * len(level.sides) for level in levels)):
            return np.concatenate([_tile(level) for level in levels])
    return None


def _grid(size: Size, stride: int) -> Size:
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


def _sides(scale: float, ratio: float, unit: Sequence[float]) -> Pair:
    return unit[0] * scale / math.sqrt(ratio), unit[1] * scale * math.sqrt(ratio)


def _tile(level: _Level) -> Array:
    centres = np.indices(level.grid).reshape(2, -1).T * level.step + level.first_centre
    sides = np.reshape(level.sides, (-1, 2))
    return np.hstack([centres.repeat(len(sides), axis=0), np.tile(sides, (len(centres), 1))])
