"""A generated model as plain data, which the oracle and TensorFlow each run in their own way."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generators.specs import Spec

Array = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Conv:
    """A convolution with SAME padding, then batch norm or a bias, and optionally ReLU6."""

    name: str
    source: str
    scope: str  # of its kernel and bias, which several layers may share
    depthwise: bool
    stride: int
    batch_norm: bool
    relu6: bool

    @property
    def kernel(self) -> str:
        return f"{self.scope}/{'depthwise_weights' if self.depthwise else 'weights'}"

    @property
    def bias(self) -> str:
        return f"{self.scope}/biases"

    @property
    def statistics(self) -> list[str]:
        parts = ("gamma", "beta", "moving_mean", "moving_variance")
        return [f"{self.name}/BatchNorm/{part}" for part in parts]


@dataclass(frozen=True)
class Add:
    name: str
    source: str
    other: str


@dataclass(frozen=True)
class Upsample:
    """Nearest-neighbour upsampling to twice the size."""

    name: str
    source: str


Layer = Conv | Add | Upsample
INPUT = "input"


@dataclass(frozen=True, kw_only=True)
class Model:
    spec: Spec
    seed: int
    layers: tuple[Layer, ...]
    box_layers: tuple[str, ...]
    class_layers: tuple[str, ...]  # in YOLOv5 these are the box layers too
    objectness_layers: tuple[str, ...] = ()  # only YOLOX has separate ones
    anchors: Array  # an SSD's y, x, height and width; empty for YOLO
    weights: Mapping[str, Array]  # float32, by their names in the checkpoint
    channels: Mapping[str, tuple[str, ...]]  # the names of each convolution's output channels


def cell_corners(spec: Spec, stride: int) -> Array:
    """Return the column and row of each cell of a feature map, in row-major order."""
    rows, columns = (side // stride for side in spec.size)
    return np.array([(x, y) for y in range(rows) for x in range(columns)], float)


def weights_sha256(weights: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(f"{name}{weights[name].shape}".encode())
        digest.update(weights[name].astype("<f4").tobytes())
    return digest.hexdigest()
