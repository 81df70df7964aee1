"""Matches outputs of an unknown layout with the outputs of another file, channel by channel.

One file may concatenate what the other returns for each feature map, put channels first, or omit
the sigmoid or softmax. Sizes limit the possible matches, and values decide among them.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import FAINT, Array

Tensors = Mapping[str, Array]  # the first axis of each is the image
_MAX_VALUES = 20_000  # per image that are compared when choosing a match
_FAR_LARGER = 16  # a channel with values this many times as large is of another kind
_ROUNDED_ONE = 1.01


@dataclass(frozen=True)
class Tile:
    name: str
    transform: Callable[[Array], Array]


@dataclass(frozen=True)
class Tiles:
    """The pieces that make up one whole tensor, in order."""

    pieces: Sequence[Tile]
    side_by_side: bool  # they are joined along the last axis, not one after another
    mismatch: float


Tiling = dict[str, Tiles]


def tile(wholes: Tensors, pieces: Tensors) -> Tiling | None:
    """Find the pieces that make up each whole tensor. Return None if one cannot be covered."""
    unused, tiling = dict(pieces), {}
    for name, whole in sorted(wholes.items(), key=lambda item: -item[1].size):
        ways = (False, True) if whole.ndim > 3 and len(pieces) > len(wholes) else (False,)
        if not (found := [tiles for way in ways if (tiles := _cover(whole, unused, way))]):
            return None
        tiling[name] = min(found, key=lambda tiles: tiles.mismatch)
        for piece in tiling[name].pieces:
            del unused[piece.name]
    return tiling


def _cover(whole: Array, pieces: Tensors, side_by_side: bool) -> Tiles | None:
    flat, unused, own, worst = _in_order(whole, side_by_side), dict(pieces), [], 0.0
    while flat.size:
        options = [
            (_mismatch(flat[:, : values[0].size], transform(values)), n, Tile(key, transform))
            for key, values in unused.items()
            if 0 < values[0].size <= flat.shape[1]
            for n, transform in enumerate(_transforms(values, whole))
        ]
        if not options:
            return None
        mismatch, _, piece = min(options, key=lambda option: option[:2])
        own.append(piece)
        flat, worst = flat[:, unused.pop(piece.name)[0].size :], max(worst, mismatch)
    return Tiles(own, side_by_side, worst)


def gaps(tiling: Tiling, wholes: Tensors, pieces: Tensors) -> dict[str, float]:
    """Return each piece's RMS difference in its worst channel, relative to that channel's scale."""
    errors = {}
    for name, tiles in tiling.items():
        whole, start = wholes[name], 0
        flat = _in_order(whole, tiles.side_by_side)
        channels = _in_order(_channel_numbers(whole), tiles.side_by_side)[0]
        variances = 2 * flat.var(axis=0, dtype=float)
        floors = _least_variances(flat, channels, variances)
        for piece in tiles.pieces:
            found = piece.transform(pieces[piece.name])
            own = slice(start, start := start + found.shape[1])
            squares = np.square(flat[:, own] - found, dtype=float).mean(axis=0)
            squared, variance = (
                _mean_by(channels[own], values, len(floors)) for values in (squares, variances[own])
            )
            scales = np.maximum(variance, floors)
            errors[piece.name] = math.sqrt((squared / scales).max()) if scales.all() else math.inf
    return errors


def _least_variances(flat: Array, channels: Array, variances: Array) -> Array:
    """Return for each channel the mean variance of the channels like it that follow the image.

    Against its own variance, the rounding in a channel that hardly responds would look like a
    fault. Against that of all channels, boxes in pixels would hide the scores.
    """
    lowest, highest = flat.min(axis=0), flat.max(axis=0)
    below, above, change = np.zeros((3, channels.max() + 1))
    for largest, values in ((below, -lowest), (above, highest), (change, highest - lowest)):
        np.maximum.at(largest, channels, values)
    own, peaks = _mean_by(channels, variances, len(change)), np.maximum(below, above)
    responds = change >= FAINT
    are_scores = responds & (below == 0) & (above <= _ROUNDED_ONE)
    floors = []
    for is_score, peak in zip(are_scores, peaks, strict=True):
        alike = are_scores if is_score else responds & (peaks <= _FAR_LARGER * max(peak, 1))
        floors.append(own[alike].mean() if alike.any() else own.mean())
    return np.array(floors)


def _mean_by(groups: Array, values: Array, count: int) -> Array:
    sizes = np.bincount(groups, minlength=count)
    return np.asarray(np.bincount(groups, values, count) / np.maximum(sizes, 1))


def _channel_numbers(whole: Array) -> Array:
    """Return the channel of each value of one image. Channels are the first axis or the last."""
    shape = whole.shape[1:]
    axes = [axis for axis, side in enumerate(shape) if side > 1]
    sides = [shape[axis] for axis in axes]
    if len(axes) < 2:
        return np.zeros((1, *shape), int)
    # There are more candidates than channels, and a feature map is nearly square.
    first = len(axes) == 2 and sides[0] < sides[1]
    if len(axes) == 3:
        first = abs(math.log(sides[1] / sides[2])) < abs(math.log(sides[0] / sides[1]))
    return np.broadcast_to(np.indices(shape, sparse=True)[axes[0 if first else -1]], (1, *shape))


def _in_order(whole: Array, side_by_side: bool) -> Array:
    return _flat(np.moveaxis(whole, -1, 2) if side_by_side else whole)


def _flat(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _mismatch(expected: Array, found: Array) -> float:
    expected, found = expected[:, :_MAX_VALUES], found[:, :_MAX_VALUES]
    gap = np.abs(expected - found).sum() / (np.abs(expected).sum() + np.abs(found).sum() + 1e-12)
    return round(float(gap), 4)


def _transforms(values: Array, whole: Array) -> Iterator[Callable[[Array], Array]]:
    """Yield the ways to transpose and activate a piece, starting with the simplest."""
    orders: Sequence[Callable[[Array], Array]] = [np.asarray]
    if values.ndim > 3:
        orders = [np.asarray, lambda v: np.moveaxis(v, 2, -1), lambda v: np.moveaxis(v, -1, 2)]
    converters: list[Callable[[Array], Array]] = [np.asarray]
    if whole.min() >= 0 and whole.max() <= 1 and values.min() < 0:
        converters += [lambda v: 0.5 + 0.5 * np.tanh(v / 2)]
        if not values[0].size % whole.shape[-1]:
            converters += [lambda v: _softmax(v, whole.shape[-1])]
    for convert in converters:
        for order in orders:
            yield lambda v, c=convert, o=order: _flat(c(o(v)))  # type: ignore[misc]


def _softmax(values: Array, columns: int) -> Array:
    rows = values.reshape(len(values), -1, columns)
    powers = np.exp(rows - rows.max(axis=2, keepdims=True))
    return np.asarray(powers / powers.sum(axis=2, keepdims=True))
