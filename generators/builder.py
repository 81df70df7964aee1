"""Builds layers from a description of what their named channels compute.

The remaining channels are filler: seeded random filters of one another, which give a model dense
weights to convert and quantize. Only RandomState's uniform stream and exactly rounded arithmetic
are used, so a seed gives the same weights on every NumPy and every processor.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from generators.model import Add, Array, Conv, Layer, Upsample
from generators.specs import BATCH_NORM_EPSILON

FILLER = ""


@dataclass(frozen=True)
class Unit:
    """One output channel: a weight, or a 3x3 filter, for each input channel that it reads."""

    weights: Mapping[str, float | Array]
    bias: float = 0.0
    filler: float = 0.0  # the gain of its random weights on the filler channels


@dataclass(frozen=True)
class FeatureMap:
    layer: str
    channels: tuple[str, ...]
    grid: tuple[int, int]
    stride: int = 1


@dataclass
class Builder:
    random: np.random.RandomState
    layers: list[Layer] = field(default_factory=list)
    weights: dict[str, Array] = field(default_factory=dict)
    channels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each convolution
    _scopes: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def arrange(self, names: list[str], width: int) -> tuple[str, ...]:
        """Return `width` channels: the named ones and filler, in random order."""
        channels = [*names, *[FILLER] * (width - len(names))]
        return tuple(channels[n] for n in np.argsort(self.random.uniform(size=len(channels))))

    def conv(
        self,
        name: str,
        source: FeatureMap,
        units: Mapping[str, Unit],
        channels: tuple[str, ...],
        *,
        size: int = 1,
        stride: int = 1,
        batch_norm: bool = True,
        relu6: bool = True,
        scope: str | None = None,
    ) -> FeatureMap:
        # The first layer's input has no filler channels, so its own filler reads the pixels.
        readable = np.array([c == FILLER or FILLER not in source.channels for c in source.channels])
        kernel = self.random.uniform(-1, 1, (size, size, len(readable), len(channels)))
        kernel *= readable[:, None] * (1.5 / math.sqrt(size * size * readable.sum()))
        bias = self.random.uniform(0.2, 0.8, len(channels))
        for column, channel in enumerate(channels):
            if unit := units.get(channel):
                kernel[..., column] *= unit.filler
                bias[column] = unit.bias
                for read, weight in unit.weights.items():
                    kernel[:, :, source.channels.index(read), column] = weight
        layer = Conv(
            name=name,
            source=source.layer,
            scope=scope or name,
            depthwise=False,
            stride=stride,
            batch_norm=batch_norm,
            relu6=relu6,
        )
        return self._append(layer, kernel, bias, replace(source, channels=channels))

    def depthwise(
        self,
        name: str,
        source: FeatureMap,
        filters: Mapping[str, Array],
        *,
        stride: int = 1,
        scope: str | None = None,
    ) -> FeatureMap:
        kernel = self.random.uniform(-0.15, 0.3, (3, 3, len(source.channels), 1))
        bias = self.random.uniform(0.0, 0.3, len(source.channels))
        for row, channel in enumerate(source.channels):
            if channel in filters:
                kernel[:, :, row, 0], bias[row] = filters[channel], 0.0
        layer = Conv(
            name=name,
            source=source.layer,
            scope=scope or name,
            depthwise=True,
            stride=stride,
            batch_norm=True,
            relu6=True,
        )
        return self._append(layer, kernel, bias, source)

    def add(self, name: str, source: FeatureMap, other: FeatureMap) -> FeatureMap:
        self.layers.append(Add(name, source.layer, other.layer))
        return replace(source, layer=name)

    def upsample(self, name: str, source: FeatureMap) -> FeatureMap:
        self.layers.append(Upsample(name, source.layer))
        grid = (source.grid[0] * 2, source.grid[1] * 2)
        return replace(source, layer=name, grid=grid, stride=source.stride // 2)

    def _append(self, layer: Conv, kernel: Array, bias: Array, result: FeatureMap) -> FeatureMap:
        if layer.scope not in self._scopes:
            # Batch norm multiplies by this gain, so the stored kernel is divided by it.
            gain = (
                self.random.uniform(0.7, 1.4, len(bias)) if layer.batch_norm else np.ones(len(bias))
            )
            self._store(layer.kernel, kernel / (gain[:, None] if layer.depthwise else gain))
            self._scopes[layer.scope] = gain, bias
        gain, bias = self._scopes[layer.scope]
        if layer.batch_norm:
            mean = self.random.uniform(-0.5, 0.5, len(bias))
            variance = self.random.uniform(0.5, 2.0, len(bias))
            values = (
                gain * np.sqrt(variance + BATCH_NORM_EPSILON),
                bias + mean * gain,
                mean,
                variance,
            )
            for name, value in zip(layer.statistics, values, strict=True):
                self._store(name, value)
        else:
            self._store(layer.bias, bias)
        self.layers.append(layer)
        self.channels[layer.name] = result.channels
        rows, columns = (math.ceil(side / layer.stride) for side in result.grid)
        return FeatureMap(
            layer.name, result.channels, (rows, columns), result.stride * layer.stride
        )

    def _store(self, name: str, value: Array) -> None:
        self.weights[name] = (value + 0.0).astype(np.float32)  # adding 0 turns -0.0 into 0.0
