"""Compares the detections of a model file with the oracle's."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Detection(NamedTuple):
    label: int  # from 0
    score: float
    box: tuple[float, ...]  # ymin, xmin, ymax, xmax, normalized and clipped to 0..1


class Expected(Protocol):
    """One of the oracle's detections."""

    @property
    def label(self) -> int: ...
    @property
    def score(self) -> float: ...
    @property
    def box(self) -> tuple[float, ...]: ...


class Tolerance(NamedTuple):
    score: float
    corner: float


FLOAT32 = Tolerance(1e-4, 1e-4)
FLOAT16 = Tolerance(0.002, 0.002)
EIGHT_BIT = Tolerance(0.05, 0.04)


def difference(
    found: Sequence[Detection], expected: Sequence[Expected], tolerance: Tolerance, min_score: float
) -> str | None:
    """Describe the first difference on one image, or return None if there is none."""
    if not all(np.isfinite([d.score, *d.box]).all() for d in found):
        return "it returns values that are not finite"
    unmatched = [detection for detection in found if detection.score >= min_score]
    for wanted in expected:
        match = next((d for d in unmatched if _matches(d, wanted, tolerance)), None)
        if match is None:
            nearest = min(found, key=lambda d: _corner_error(d, wanted), default=None)
            instead = f"the nearest is {_describe(nearest)}" if nearest else "it finds nothing"
            return f"it misses {_describe(wanted)}; {instead}"
        unmatched.remove(match)
    return f"it also finds {_describe(unmatched[0])}" if unmatched else None


def _matches(found: Detection, wanted: Expected, tolerance: Tolerance) -> bool:
    return (
        found.label == wanted.label
        and abs(found.score - wanted.score) <= tolerance.score
        and _corner_error(found, wanted) <= tolerance.corner
    )


def _corner_error(found: Detection, wanted: Expected) -> float:
    return float(np.abs(np.subtract(found.box, wanted.box)).max())


def _describe(detection: Expected) -> str:
    corners = ", ".join(f"{corner:.4f}" for corner in detection.box)
    return f"class {detection.label} with score {detection.score:.4f} at ({corners})"
