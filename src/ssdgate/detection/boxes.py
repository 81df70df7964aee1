"""Box geometry and the box coders of SSD."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ssdgate.detection.types import Array

STANDARD_SCALES = (10.0, 10.0, 5.0, 5.0)


def clip(boxes: Array) -> Array:
    return np.clip(boxes, 0.0, 1.0)


def swap_axes(boxes: Array) -> Array:
    """Turn x-first boxes or encodings into y-first ones, or back."""
    return boxes[..., [1, 0, 3, 2]]


def area(boxes: Array) -> Array:
    height, width = (np.maximum(boxes[..., n + 2] - boxes[..., n], 0.0) for n in (0, 1))
    return np.asarray(height * width)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union, broadcast over the leading axes."""
    # Corner by corner: NumPy is slow along a last axis of two.
    ours, theirs = ([boxes[..., n].copy() for n in range(4)] for boxes in (a, b))
    height, width = (
        np.maximum(np.minimum(ours[n + 2], theirs[n + 2]) - np.maximum(ours[n], theirs[n]), 0.0)
        for n in (0, 1)
    )
    shared = height * width
    return np.asarray(shared / np.maximum(area(a) + area(b) - shared, 1e-30))


def centre_size(corners: Array) -> Array:
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


@dataclass(frozen=True)
class BoxCoder:
    """Anchors as (y, x, height, width), and what the network multiplies its offsets by."""

    anchors: Array
    scales: Array

    def decode(self, encodings: Array) -> Array:
        offsets = encodings.astype(np.float64) / self.scales
        centres = self.anchors[:, :2] + offsets[:, :2] * self.anchors[:, 2:]
        halves = np.exp(offsets[:, 2:]) * self.anchors[:, 2:] / 2
        return np.hstack([centres - halves, centres + halves])

    @classmethod
    def recover(cls, encodings: Array, corners: Array) -> Self:
        """The anchors of a graph that computes them itself, if its scales are the standard ones."""
        scales = np.array(STANDARD_SCALES)
        offsets, boxes = encodings / scales, centre_size(corners)
        sizes = boxes[:, 2:] / np.exp(offsets[:, 2:])
        return cls(np.hstack([boxes[:, :2] - offsets[:, :2] * sizes, sizes]), scales)
