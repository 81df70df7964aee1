"""The variables that training saved, with no graph to say how they are wired."""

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
    filters: Sequence[Array]  # laid out as a `ConvWeights`'s
    biases: Sequence[Array]
    norms: Sequence[Norm]
    quantization_aware: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Checkpoint:
    path: Path
    number: int | None  # higher in later checkpoints of its folder
    shapes: Mapping[tuple[int, ...], int]  # how many of its filters have each
    # Not cached: a training folder holds many. It raises ValueError if the values are damaged.
    read: Callable[[], Variables]
