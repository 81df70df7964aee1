"""Weights that make a network detect coloured rectangles. They are designed, not trained.

The first layer marks pixels where one colour dominates. Pooling turns that into the coverage of
each cell: how much of it has that colour. A 3x3 window then measures the coloured area ("mass")
around a cell, and how it is distributed. Penalties lower the score unless the object is about 1.25
cells wide and centred in the cell. The distribution gives the box's centre, and the mass its size.
Each colour has its own channels and anchor, so objects of different classes do not interfere.
"""

import math
from collections.abc import Mapping

import numpy as np

from generators.builder import FeatureMap, Unit
from generators.model import Array
from generators.specs import BOX_SCALES, COLOURS, Spec

OBJECT_SIDES = (1.15, 1.4)  # in cells

_FULL = 6.0  # the value of a fully covered cell, which is ReLU6's maximum
SIDE = sum(OBJECT_SIDES) / 2
MASS = SIDE * SIDE
_CENTRE = np.outer([0, 1, 0], [0, 1, 0])
# These filters are averages, so that their results stay within ReLU6's range.
_WINDOWS = {
    "cover": _CENTRE,
    "mass": np.ones((3, 3)) / 9,
    "above": np.outer([1, 0, 0], [1, 1, 1]) / 3,
    "below": np.outer([0, 0, 1], [1, 1, 1]) / 3,
    "left": np.outer([1, 1, 1], [1, 0, 0]) / 3,
    "right": np.outer([1, 1, 1], [0, 0, 1]) / 3,
}
DIRECTIONS = {"above": "below", "below": "above", "left": "right", "right": "left"}
_PENALTIES = ("too small", "too large", "scattered", *(f"too far {way}" for way in DIRECTIONS))
# They differ, so that an object of two classes causes no tie in class-blind NMS.
_BEST_LOGITS = (3.7, 2.7, 3.2)


def colour_masks(spec: Spec, source: FeatureMap) -> dict[str, Unit]:
    """Return units that rise from 0 to 6 as a colour exceeds the other two by 55 to 100 levels."""
    gain, pool, units = _FULL / 45, pooling(source), {}
    mean, std = (np.broadcast_to(values, 3) for values in (spec.mean, spec.std))
    for colour in COLOURS:
        signs = np.array([1 if other == colour else -0.5 for other in COLOURS])
        weights = {other: pool * (gain * std[n]) * signs[n] for n, other in enumerate(COLOURS)}
        units[f"{colour} cover"] = Unit(weights, bias=(math.fsum(signs * mean) - 55) * gain)
    return units


def pooling(source: FeatureMap) -> Array:
    """Return a 3x3 filter that averages 2x2 cells. SAME padding shifts it if a side is odd."""
    rows, columns = ([0, 0.5, 0.5] if side % 2 else [0.5, 0.5, 0] for side in source.grid)
    return np.outer(rows, columns)


def cover_filters(source: FeatureMap, stride: int) -> dict[str, Array]:
    return {f"{colour} cover": pooling(source) if stride == 2 else _CENTRE for colour in COLOURS}


def identity_filters(source: FeatureMap) -> dict[str, Array]:
    return {channel: _CENTRE for channel in source.channels if channel}


def copies(*, for_windows: bool = False, gain: float = 1.0) -> dict[str, Unit]:
    roles = _WINDOWS if for_windows else ["cover"]
    return {f"{c} {role}": Unit({f"{c} cover": gain}) for c in COLOURS for role in roles}


def windows() -> dict[str, Array]:
    return {f"{colour} {role}": window for colour in COLOURS for role, window in _WINDOWS.items()}


def window_copies() -> dict[str, Unit]:
    return {channel: Unit({channel: 1.0}) for channel in windows()}


def measurements() -> dict[str, Unit]:
    """Return the units that turn the windows into an object's size, offsets and penalties.

    The largest weight is 127 steps of 0.2 and the others are whole steps, as quantization-aware
    training would leave them. Otherwise one scale for the layer would distort the coverage.
    """
    mass, strip = 9 / _FULL, 3 / _FULL  # undo the averaging
    units = copies()
    for c in COLOURS:
        units[f"{c} size"] = Unit({f"{c} mass": 2 * mass})
        units[f"{c} too small"] = Unit({f"{c} mass": -12 * mass}, bias=12 * 1.2)
        units[f"{c} too large"] = Unit({f"{c} mass": 10 * mass}, bias=-10 * 2.25)
        border = {f"{c} {way}": strip for way in DIRECTIONS}
        units[f"{c} scattered"] = Unit({**_times(16, border), f"{c} mass": -25.4})
        for way, opposite in DIRECTIONS.items():
            moment = {f"{c} {way}": strip, f"{c} {opposite}": -strip}
            units[f"{c} offset {way}"] = Unit(_times(4, moment))
            units[f"{c} too far {way}"] = Unit(_times(16, {**moment, f"{c} mass": -0.51 * mass}))
    return units


def class_units(spec: Spec, anchors: int, *, detects: bool) -> dict[str, Unit]:
    units = {}
    for slot in range(anchors):
        background = 0.0 if spec.activation == "softmax" else -7.0
        units[f"{slot} background"] = Unit({}, background, filler=0.1)
        units |= {f"{slot} {n}": Unit({}, -5.0, filler=0.3) for n in range(spec.classes)}
    for slot, c in enumerate(COLOURS if detects else ()):
        units[f"{slot} {spec.colour_classes[slot]}"] = object_logit(c)
    return units


def object_logit(colour: str) -> Unit:
    """Return a unit that is high only where an object of this colour is centred in the cell."""
    weights = {f"{colour} {penalty}": -2.0 for penalty in _PENALTIES}
    weights |= {f"{colour} offset {way}": -1.2 / (4 * MASS) for way in DIRECTIONS}
    return Unit(weights, _BEST_LOGITS[COLOURS.index(colour)], filler=0.1)


def box_units(spec: Spec, source: FeatureMap, sizes: Array, *, detects: bool) -> dict[str, Unit]:
    units = {f"{n} {axis}": Unit({}, filler=0.5) for n in range(len(sizes)) for axis in "yxhw"}
    for slot, c in enumerate(COLOURS if detects else ()):
        for axis, (back, forth) in enumerate((("above", "below"), ("left", "right"))):
            per_pixel = BOX_SCALES[axis] / sizes[slot, axis]
            slope = per_pixel * source.stride / (4 * MASS)
            # Anchors divide the image evenly, while the last cells may reach beyond it.
            overhang = source.grid[axis] * source.stride - spec.size[axis]
            units[f"{slot} {'yx'[axis]}"] = Unit(
                {f"{c} offset {forth}": slope, f"{c} offset {back}": -slope},
                bias=per_pixel * overhang / 2,
                filler=0.05,
            )
            # log(side) is half of log(mass), taken as linear around the usual mass.
            scale, ratio = BOX_SCALES[axis + 2], SIDE * source.stride / sizes[slot, axis]
            units[f"{slot} {'hw'[axis]}"] = Unit(
                {f"{c} size": scale / (4 * MASS)},
                bias=scale * (round(math.log(ratio), 4) - 0.5),  # logarithms vary in the last bit
                filler=0.05,
            )
    return units


def _times(factor: float, weights: Mapping[str, float]) -> dict[str, float]:
    return {channel: factor * weight for channel, weight in weights.items()}
