"""The variables of a training checkpoint, which has no graph to say how they are connected."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ssdgate.detection.types import Array


@dataclass(frozen=True)
class Norm:
    scale: Array
    offset: Array
    mean: Array
    variance: Array


@dataclass(frozen=True)
class Variables:
    filters: Sequence[Array]  # in the layout of `ConvWeights.filters`
    biases: Sequence[Array]
    norms: Sequence[Norm]
    quantization_aware: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Checkpoint:
    path: Path
    number: int | None  # higher in later checkpoints of its folder
    shapes: Mapping[tuple[int, ...], int]  # the number of layers with each shape of filters
    # Raises ValueError on damage. It is not cached, since a folder may hold many checkpoints.
    read: Callable[[], Variables]
