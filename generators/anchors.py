"""The Object Detection API's two anchor generators for SSD, and torchvision's."""

import math

import numpy as np

from generators.model import Array
from generators.specs import Spec

MIN_SCALE, MAX_SCALE = 0.2, 0.95
MULTISCALE_ANCHOR_SCALE = 2.0
SCALES_PER_OCTAVE = 2


def cell_anchors(spec: Spec, level: int, stride: int) -> Array:
    """Return the height and width in pixels of each anchor in one cell of a feature map."""
    if spec.style == "torchvision":
        return _default_boxes(spec, level) * spec.size
    if spec.style == "fpnlite":  # multiscale_anchor_generator
        octave = [2 ** (step / SCALES_PER_OCTAVE) for step in range(SCALES_PER_OCTAVE)]
        base = MULTISCALE_ANCHOR_SCALE * stride
        shapes = [(scale, ratio) for ratio in spec.aspect_ratios for scale in octave]
    else:  # ssd_anchor_generator, with reduce_boxes_in_lowest_layer
        levels = spec.levels
        scales = [MIN_SCALE + (MAX_SCALE - MIN_SCALE) * n / (levels - 1) for n in range(levels)]
        scale, following = [*scales, 1.0][level : level + 2]
        base = min(spec.size)
        shapes = [(scale, ratio) for ratio in spec.aspect_ratios]
        shapes.append((math.sqrt(scale * following), 1.0))
        if level == 0:
            shapes = [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
    return np.array([(base * s / math.sqrt(r), base * s * math.sqrt(r)) for s, r in shapes])


def _default_boxes(spec: Spec, level: int) -> Array:
    """Return torchvision's default box sizes at its usual scales, normalized to 0..1."""
    scale, following = [*np.linspace(0.15, 0.9, spec.levels), 1.0][level : level + 2]
    between = math.sqrt(scale * following)
    sides = [(scale, scale), (between, between)]
    for root in map(math.sqrt, spec.aspect_ratios):
        sides += [(scale / root, scale * root), (scale * root, scale / root)]
    return np.array(sides).clip(0, 1)


def grid_anchors(spec: Spec, grid: tuple[int, int], sizes: Array) -> Array:
    """Return a feature map's anchors as normalized (y, x, height, width), in row-major order."""
    return np.array(
        [
            ((row + 0.5) / grid[0], (column + 0.5) / grid[1], *(size / spec.size))
            for row in range(grid[0])
            for column in range(grid[1])
            for size in sizes
        ]
    )
