"""Box geometry and the box coders of SSD."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ssdgate.detection.types import Array

STANDARD_SCALES = (10.0, 10.0, 5.0, 5.0)
_FEW_CORNERS = 320
# An encoding must change by this much to move a corner 1,000 times further than rounding does.
_MIN_CHANGE = 1e-2
_SWAPPED = np.array([1, 0, 3, 2])


def clip(boxes: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(boxes, 0.0), 1.0))  # faster than np.clip


def swap_axes(boxes: Array) -> Array:
    """Turn x-first boxes or encodings into y-first ones, or back."""
    return boxes.take(_SWAPPED, axis=-1)


def area(boxes: Array) -> Array:
    height, width = (np.maximum(boxes[..., n + 2] - boxes[..., n], 0.0) for n in (0, 1))
    return np.asarray(height * width)


def iou(a: Array, b: Array) -> Array:
    """Return the intersection over union, broadcast over the leading axes."""
    if a.size + b.size <= _FEW_CORNERS:  # for few boxes, use the fewest NumPy calls
        starts, ends = np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])
        shared = _area_of(ends - starts)
        whole = _area_of(a[..., 2:] - a[..., :2]) + _area_of(b[..., 2:] - b[..., :2])
        return np.asarray(shared / np.maximum(whole - shared, 1e-30))
    # For many boxes, take one coordinate at a time: NumPy is slow along a last axis of length 2.
    ours, theirs = ([boxes[..., n].copy() for n in range(4)] for boxes in (a, b))
    height, width = (
        np.maximum(np.minimum(ours[n + 2], theirs[n + 2]) - np.maximum(ours[n], theirs[n]), 0.0)
        for n in (0, 1)
    )
    shared = height * width
    return np.asarray(shared / np.maximum(area(a) + area(b) - shared, 1e-30))


def _area_of(sides: Array) -> Array:
    sides = np.maximum(sides, 0.0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def centre_size(corners: Array) -> Array:
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


@dataclass(frozen=True)
class BoxCoder:
    """Decodes box offsets, given anchors as (y, x, height, width) and the offsets' scales."""

    anchors: Array
    scales: Array

    def decode(self, encodings: Array) -> Array:
        anchors, scales = self._by_column
        offsets = np.divide(encodings.T, scales, order="C")
        centres = anchors[:2] + offsets[:2] * anchors[2:]
        halves = np.exp(offsets[2:]) * anchors[2:] / 2
        return np.concatenate([centres - halves, centres + halves]).T

    @cached_property
    def _by_column(self) -> tuple[Array, Array]:
        """The anchors and scales transposed, because NumPy is slow along a short last axis."""
        anchors, scales = (
            np.array(part.reshape(-1, 4).T, float, order="C")
            for part in (self.anchors, self.scales)
        )
        return anchors, scales

    @classmethod
    def recover(cls, *images: tuple[Array, Array]) -> Self | None:
        """Solve for the coder of a graph, given the encodings and corners of several images.

        The scales follow from how the boxes move when the encodings change. So this returns None
        if the encodings hardly change, as those of a model that ignores its input do.
        """
        encodings = np.stack([encoded.astype(float) for encoded, _ in images])
        boxes = np.stack([centre_size(corners.astype(float)) for _, corners in images])
        changes, scales = encodings[1:] - encodings[0], np.array(STANDARD_SCALES)
        if (np.abs(changes).max(axis=(0, 1)) < _MIN_CHANGE).any():
            return None

        def fit(axes: slice, effects: Array) -> None:
            causes = changes[..., axes]
            fitted = (causes**2).sum(axis=(0, 1)) / (causes * effects).sum(axis=(0, 1))
            # The standard scales are kept where they fit, so that they stay exact.
            scales[axes] = np.where(np.abs(fitted / scales[axes] - 1) > 1e-4, fitted, scales[axes])

        fit(slice(2, 4), np.log(boxes[1:, :, 2:] / boxes[0, :, 2:]))
        sizes = boxes[0, :, 2:] / np.exp(encodings[0, :, 2:] / scales[2:])
        fit(slice(0, 2), (boxes[1:, :, :2] - boxes[0, :, :2]) / sizes)
        centres = boxes[0, :, :2] - encodings[0, :, :2] / scales[:2] * sizes
        return cls(np.hstack([centres, sizes]), scales)
