"""YOLOX: offsets from each cell and log sizes, an objectness, and one sigmoid score per class."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import ClassVar

import numpy as np

from ssdgate.base.remedies import Remedy, SetInputSize, SetNms
from ssdgate.base.scaling import PIXELS
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Array
from ssdgate.graph.graph import Op
from ssdgate.graph.io_spec import IOSpec, Sourced, by_convention
from ssdgate.heads.decoding import RawDecoding
from ssdgate.heads.detections import bad_shapes
from ssdgate.heads.head import Head, Hints, Network
from ssdgate.heads.yolo import Flow, YoloHead, cells
from ssdgate.images.picture import Size

_SOURCE = "YOLOX's convention"
_STRIDES: tuple[tuple[int, ...], ...] = ((8, 16, 32), (8, 16, 32, 64))


@dataclass(frozen=True, kw_only=True)
class YoloXHead(YoloHead):
    name: ClassVar[str] = "yolox"
    title: ClassVar[str] = "YOLOX"
    has_objectness: ClassVar[bool] = True

    strides: tuple[int, ...] = ()  # of the grids that are left to decode; none if the graph does it

    @classmethod
    def recognise(cls, network: Network) -> Head | None:
        if len(network.tensors) != 1 or network.nms_nodes:
            return None
        (output,), size = network.tensors, network.input.network_size
        flow = Flow.of(network.graph, output.node)
        maps, sides = flow.count(Op.CONV), (output.shape or (None, None))[1:]
        by_size = (s for s in _STRIDES if size and cells(size, s) in sides)
        by_graph = (s for s in _STRIDES if len(s) == maps and (None in sides or not size))
        strides = next(chain(by_size, by_graph), None)
        # Each feature map has a convolution for boxes, and two behind sigmoids for objectness and
        # classes. The sigmoids may come before or after the maps are joined.
        convs = Flow([*network.graph.values_in(output.node)]).count(Op.CONV)
        proved = strides and convs == 3 * maps == 3 * len(strides)
        if not (
            (proved and not flow.count(Op.SUBTRACT, Op.GATHER)) or network.declared == cls.name
        ):
            return None
        strides = () if flow.count(Op.EXP) else strides or _STRIDES[0]
        return cls.of_rows(network, output, strides=strides, units=Sourced("pixels", _SOURCE))

    def conventions(self, spec: IOSpec) -> IOSpec:
        usual = super().conventions(spec)
        return replace(
            usual,
            channels=by_convention("bgr", _SOURCE) if spec.channels.assumed else spec.channels,
            scaling=by_convention(PIXELS, _SOURCE) if spec.scaling.assumed else spec.scaling,
            resize=by_convention("pad", _SOURCE),
            nms=replace(usual.nms, iou=0.45),
        )

    def decode_boxes(self, columns: Array, spec: IOSpec) -> Array:
        if not self.strides:
            return columns
        grid = _grid(spec.network_size, self.strides)
        if grid.shape[1] != columns.shape[1]:
            raise bad_shapes({"candidates": columns.T}, f"{grid.shape[1]} rows, one for each cell")
        return np.asarray(np.concatenate([columns[:2] + grid[:2], np.exp(columns[2:])]) * grid[2])

    def describe_candidates(self, spec: IOSpec, hints: Hints) -> RawDecoding:
        usual = super().describe_candidates(spec, hints)
        if not self.strides:
            return usual
        # Each cell acts as an SSD's anchor, which is one stride high and wide.
        x, y, stride = _grid(spec.network_size, self.strides)
        anchors = np.stack([y * stride, x * stride, stride, stride], axis=1)
        return replace(usual, box_form="offsets", coder=BoxCoder(anchors, np.ones(4)))

    def word(self, remedy: Remedy) -> str | None:
        return None if isinstance(remedy, SetNms | SetInputSize) else super().word(remedy)


@cache
def _grid(size: Size, strides: tuple[int, ...]) -> Array:
    """Return the column, the row and the stride of each cell, as three rows."""
    shapes = ((stride, [math.ceil(side / stride) for side in size]) for stride in strides)
    found = [
        (x, y, s) for s, (rows, columns) in shapes for y in range(rows) for x in range(columns)
    ]
    return np.array(found, np.float32).T
