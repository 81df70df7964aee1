"""Matches outputs of an unknown layout with the outputs of another file.

One file may concatenate what the other returns for each feature map, put channels first, or omit
the sigmoid or softmax. Sizes limit the possible matches, and values decide among them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array

Tensors = Mapping[str, Array]  # the first axis of each is the image
_MAX_VALUES = 20_000  # per image that are compared when choosing a match


@dataclass(frozen=True)
class Piece:
    name: str
    transform: Callable[[Array], Array]


Tiling = dict[str, list[Piece]]  # the pieces that make up each whole tensor, in order


def tile(wholes: Tensors, pieces: Tensors) -> Tiling | None:
    """Find the pieces that make up each whole tensor. Return None if one cannot be covered."""
    unused, tiling = dict(pieces), {}
    for name, whole in sorted(wholes.items(), key=lambda item: -item[1].size):
        flat, start, own = _flat(whole), 0, []
        while start < flat.shape[1]:
            rest = flat[:, start:]
            options = [
                (_mismatch(rest[:, : values[0].size], transform(values)), n, Piece(key, transform))
                for key, values in unused.items()
                if 0 < values[0].size <= rest.shape[1]
                for n, transform in enumerate(_transforms(values, whole))
            ]
            if not options:
                return None
            own.append(min(options, key=lambda option: option[:2])[2])
            start += unused.pop(own[-1].name)[0].size
        tiling[name] = own
    return tiling


def gaps(tiling: Tiling, wholes: Tensors, pieces: Tensors) -> dict[str, float]:
    """Return each piece's RMS difference, relative to the variation between images."""
    errors = {}
    for name, own in tiling.items():
        flat, start = _flat(wholes[name]), 0
        variation = _variation(flat)
        for piece in own:
            found = piece.transform(pieces[piece.name])
            expected = flat[:, start : (start := start + found.shape[1])]
            # A feature map that hardly responds to any image uses the whole tensor's variation.
            scale = max(_variation(expected), variation)
            rms = np.sqrt(np.mean((expected - found) ** 2))
            errors[piece.name] = float(rms / scale) if scale else np.inf
    return errors


def _variation(values: Array) -> float:
    return float(np.sqrt(2 * values.var(axis=0, dtype=float).mean()))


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
