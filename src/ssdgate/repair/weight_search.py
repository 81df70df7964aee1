"""Searches an unreadable file for the weights of a model.

A file that is truncated, or that the wrong exporter wrote, still holds many of its weights. If it
holds a model's class weights, which no other training shares, it was an export of that model.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ssdgate.detection.types import Array
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.decay import has_decayed
from ssdgate.graph.pairing import readers_of

_TYPES = ("<f4", "<f2", "i1", "u1")
_MIN_WEIGHTS, _MAX_WEIGHTS, _WINDOW = 32, 256, 24
# Rounding to 8 bits leaves a correlation above this, and unrelated numbers come nowhere near it.
_SAME = 0.99
_MAX_MATCHES = 2000


def holds_weights_of(content: bytes, convs: Sequence[ConvWeights]) -> bool:
    """Return whether the bytes hold a run of weights from one of a model's last layers.

    Quantization keeps the order of weights. So the search looks for the same rises and falls from
    one value to the next, in each number type, and then compares the values that it finds there.
    """
    last = [conv for conv in convs if conv.head == "scores"] or [
        conv for conv, readers in zip(convs, readers_of(convs), strict=True) if not readers
    ]
    runs = [run for conv in last if not has_decayed(conv) for run in _as_stored(conv)]
    with np.errstate(all="ignore"):
        for values in _as_numbers(content):
            rises = (values[1:] > values[:-1]).tobytes()
            if any(_occurs(run, values, rises) for run in runs):
                return True
    return False


def _as_stored(conv: ConvWeights) -> Iterator[Array]:
    """Yield runs of a layer's weights that lie side by side in one format or another."""
    largest = conv.filters[np.abs(conv.filters).sum(axis=1).argmax()]
    runs = [largest, conv.filters.T.ravel()]  # with channels last, and with filters last
    if not len(largest) % 9:
        runs.append(largest.reshape(9, -1).T.ravel())  # channels first, if it is 3x3
    for run in (run[:_MAX_WEIGHTS].astype(float) for run in runs):
        # A few large weights among tiny ones would correlate with any other such run.
        spread = np.abs(run).sum() ** 2 / max(float((run**2).sum()), 1e-300)
        if len(run) >= _MIN_WEIGHTS and spread >= _MIN_WEIGHTS / 4:
            yield run


def _as_numbers(content: bytes) -> Iterator[Array]:
    """Yield the bytes as each number type, at each alignment."""
    for dtype in map(np.dtype, _TYPES):
        for start in range(min(dtype.itemsize, len(content))):
            yield np.frombuffer(content, dtype, (len(content) - start) // dtype.itemsize, start)


def _occurs(run: Array, values: Array, rises: bytes) -> bool:
    steps = np.diff(run)
    # Where neighbours differ most, rounding is least likely to have made two of them equal.
    first = int(sliding_window_view(np.abs(steps), _WINDOW).min(axis=1).argmax())
    pattern, place = (steps[first : first + _WINDOW] > 0).tobytes(), first - 1
    for _ in range(_MAX_MATCHES):
        if (place := rises.find(pattern, place + 1)) < 0:
            break
        found = values[place - first : place - first + len(run)].astype(float)
        if len(found) == len(run) and np.corrcoef(found, run)[0, 1] > _SAME:
            return True
    return False
