"""Finds operators that together compute a nearest-neighbour resize.

The Object Detection API upsamples a feature pyramid by stacking, tiling or multiplying by ones, in
a tensor of five or six dimensions. To recognise every such form, the operators are applied to an
array of positions, and the result is compared with what a resize would give.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from ssdgate.detection.types import Array
from ssdgate.formats.tflite.file import File, vector

_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_JOINS: dict[str, tuple[Any, Any]] = {
    "PACK": (np.stack, tflite.PackOptions),
    "CONCATENATION": (np.concatenate, tflite.ConcatenationOptions),
}
_COPIES = (*_RESHAPES, *_JOINS, "TILE", "BROADCAST_TO", "TRANSPOSE", "MUL")
_MOST_VALUES = 2**26  # a tensor with more is not followed, since its positions would fill memory


@dataclass(frozen=True)
class Upsampling:
    """Each field holds indices of tensors."""

    source: int
    result: int
    between: frozenset[int]  # the copies of the source that were made up to the result


def find_upsamplings(file: File) -> list[Upsampling]:
    """Return each tensor that is an enlarged copy of another, with the earliest such source."""
    found: dict[int, Upsampling] = {}
    copying = [(name, operator) for name, operator in file.operators if name in _COPIES]
    for source in dict.fromkeys(n for _, operator in copying for n in vector(operator, "Inputs")):
        if source >= 0 and source not in file.constants and len(_shape(file, source)) == 4:
            for upsampling in _upsamplings_of(file, source, copying):
                found.setdefault(upsampling.result, upsampling)
    return [*found.values()]


def _upsamplings_of(
    file: File, source: int, operators: list[tuple[str, Any]]
) -> Iterator[Upsampling]:
    if math.prod(shape := _shape(file, source)) > _MOST_VALUES:
        return
    positions = {source: np.arange(math.prod(shape), dtype=np.int32).reshape(shape)}
    for name, operator in operators:
        result = operator.Outputs(0)
        with contextlib.suppress(ValueError, IndexError):  # the stored shapes do not fit together
            if (copy := _copy(file, name, operator, positions)) is not None:
                positions[result] = copy.reshape(_shape(file, result))
                if _is_enlarged(positions[source], positions[result]):
                    yield Upsampling(source, result, frozenset(positions) - {source})


def _copy(file: File, name: str, operator: Any, positions: Mapping[int, Array]) -> Array | None:
    """Return the position that each value of the result comes from, or None if it is no copy."""
    inputs, shape = vector(operator, "Inputs"), _shape(file, operator.Outputs(0))
    given = [positions[n] for n in inputs if n in positions]
    if not given or math.prod(shape) > _MOST_VALUES:
        return None
    constants = [file.value(n) for n in inputs if n in file.constants]
    if name in _RESHAPES:
        return given[0]
    if name in _JOINS and len(given) == len(inputs):
        join, table = _JOINS[name]
        options = _options(operator, table)
        return None if _has_activation(options) else join(given, options.Axis() if options else 0)
    if name == "TILE":
        return np.tile(given[0], np.floor_divide(shape, given[0].shape))
    if name == "TRANSPOSE" and constants:
        return given[0].transpose(constants[0])
    by_ones = name == "MUL" and constants and np.allclose(constants[0], 1, rtol=0, atol=1e-6)
    if by_ones and not _has_activation(_options(operator, tflite.MulOptions)):
        return np.broadcast_to(given[0], shape)
    return np.broadcast_to(given[0], shape) if name == "BROADCAST_TO" else None


def _is_enlarged(source: Array, result: Array) -> bool:
    if result.ndim != 4 or result.size <= source.size:
        return False
    for axis in (1, 2):
        # TFLite's kernel computes the nearest row in float32, so this does too.
        step = np.float32(source.shape[axis]) / np.float32(result.shape[axis])
        nearest = np.arange(result.shape[axis], dtype=np.float32) * step
        source = source.take(nearest.astype(int), axis)
    return np.array_equal(source, result)


def _shape(file: File, tensor: int) -> list[int]:
    return vector(file.tables[tensor], "Shape")


def _options(operator: Any, table: Any) -> Any:
    if (stored := operator.BuiltinOptions()) is None:
        return None
    (options := table()).Init(stored.Bytes, stored.Pos)
    return options


def _has_activation(options: Any) -> bool:
    return bool(getattr(options, "FusedActivationFunction", int)())
