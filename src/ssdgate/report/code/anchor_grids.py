"""Finds the grids that generate a list of anchors, so that code need not list each anchor."""

import numpy as np

from ssdgate.detection.types import Array

_EXACT = 1e-5
_MAX_GRIDS = 16


def find_grids(anchors: Array) -> list[list[float]]:
    """Return one list for each feature map, or nothing if no grids give these anchors.

    Each list holds the rows and columns, the first centre (y, x), the step between centres (y, x),
    and then the height and width of each anchor of a cell.
    """
    grids: list[list[float]] = []
    anchors = anchors.astype(float)
    exact = _EXACT * max(float(np.abs(anchors[:, :2]).max()), 1)  # they may be in pixels
    while len(anchors):
        shapes = _leading((np.abs(anchors - anchors[0]) < exact)[:, :2].all(axis=1))
        cells = anchors[: len(anchors) // shapes * shapes].reshape(-1, shapes, 4)
        cells = cells[: _leading(np.abs(cells - cells[0])[..., 2:].max(axis=(1, 2)) < exact)]
        columns = _leading(np.abs(cells[:, 0, 0] - cells[0, 0, 0]) < exact)
        rows, first = len(cells) // columns, cells[0, 0, :2]
        step = (cells[-1, 0, :2] - first) / np.maximum([rows - 1, columns - 1], 1)
        centres = np.indices((rows, columns)).reshape(2, -1, 1).transpose(1, 2, 0) * step + first
        fits = len(centres) == len(cells) and len(grids) < _MAX_GRIDS
        if not fits or np.abs(cells[..., :2] - centres).max() > exact:
            return []
        grids.append([rows, columns, *first, *step, *cells[0, :, 2:].ravel()])
        anchors = anchors[len(cells) * shapes :]
    return grids


def _leading(flags: Array) -> int:
    """Return how many flags are true at the start, but at least 1."""
    return max(int(np.argmin(np.append(flags, False))), 1)
