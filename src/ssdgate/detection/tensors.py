"""Outputs of an unknown layout, laid over those of another file.

One file may join what the other returns for each feature map, put channels first, or stop short
of the score converter. Sizes say what could lie where, and values choose among that.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array

Tensors = Mapping[str, Array]  # each with the pictures along its first axis
_MOST_VALUES = 20_000  # of a picture, by which to choose


@dataclass(frozen=True)
class Piece:
    name: str
    form: Callable[[Array], Array]


Tiling = dict[str, list[Piece]]  # each whole tensor's, in order


def tile(wholes: Tensors, pieces: Tensors) -> Tiling | None:
    """None unless every whole is covered."""
    spare, tiling = dict(pieces), {}
    for name, whole in sorted(wholes.items(), key=lambda item: -item[1].size):
        flat, start, own = _flat(whole), 0, []
        while start < flat.shape[1]:
            options = [
                (
                    _misfit(flat[:, start : start + values[0].size], form(values)),
                    n,
                    Piece(key, form),
                )
                for key, values in spare.items()
                if 0 < values[0].size <= flat.shape[1] - start
                for n, form in enumerate(_forms(values, whole))
            ]
            if not options:
                return None
            own.append(min(options, key=lambda option: option[:2])[2])
            start += spare.pop(own[-1].name)[0].size
        tiling[name] = own
    return tiling


def gaps(tiling: Tiling, wholes: Tensors, pieces: Tensors) -> dict[str, float]:
    """Of each piece: its distance from the whole, over how much that moves between pictures."""
    errors = {}
    for name, own in tiling.items():
        flat, start = _flat(wholes[name]), 0
        moves = _spread(flat)
        for piece in own:
            found = piece.form(pieces[piece.name])
            expected = flat[:, start : (start := start + found.shape[1])]
            # A map that no picture reaches is measured by the others.
            scale = max(_spread(expected), moves)
            errors[piece.name] = (
                float(np.sqrt(np.mean((expected - found) ** 2)) / scale) if scale else np.inf
            )
    return errors


def _spread(values: Array) -> float:
    return float(np.sqrt(2 * values.var(axis=0, dtype=float).mean()))


def _flat(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _misfit(expected: Array, found: Array) -> float:
    expected, found = expected[:, :_MOST_VALUES], found[:, :_MOST_VALUES]
    gap = np.abs(expected - found).sum() / (np.abs(expected).sum() + np.abs(found).sum() + 1e-12)
    return round(float(gap), 4)


def _forms(values: Array, whole: Array) -> Iterator[Callable[[Array], Array]]:
    """The plainest first."""
    orders: Sequence[Callable[[Array], Array]] = [np.asarray]
    if values.ndim > 3:
        orders = [np.asarray, lambda v: np.moveaxis(v, 2, -1), lambda v: np.moveaxis(v, -1, 2)]
    converters: list[Callable[[Array], Array]] = [np.asarray]
    if whole.min() >= 0 and whole.max() <= 1 and values.min() < 0:
        converters += [lambda v: 0.5 + 0.5 * np.tanh(v / 2)]
        converters += [lambda v: _softmax(v, whole.shape[-1])] * (
            not values[0].size % whole.shape[-1]
        )
    for convert in converters:
        for order in orders:
            yield lambda v, c=convert, o=order: _flat(c(o(v)))  # type: ignore[misc]


def _softmax(values: Array, columns: int) -> Array:
    rows = values.reshape(len(values), -1, columns)
    powers = np.exp(rows - rows.max(axis=2, keepdims=True))
    return np.asarray(powers / powers.sum(axis=2, keepdims=True))
