"""What the YOLO heads share: one row of box and class scores for each candidate, and no anchors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import UNIT
from ssdgate.detection.types import Array, Candidates, Nms, ScoreActivation
from ssdgate.graph.folding import evaluate
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.io_spec import BoxUnits, IOSpec, Origin, Sourced, guessed
from ssdgate.heads.decoding import Columns, RawDecoding
from ssdgate.heads.detections import bad_shapes
from ssdgate.heads.head import Decoder, Head, Hints, Network, RawOutput
from ssdgate.images.picture import Size
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.ultralytics import ExportInfo

ULTRALYTICS = "Ultralytics' convention"
# With fewer than these values in a row, it cannot be a box and one score.
_LEAST_COLUMNS = 5
# A graph multiplies boxes in pixels by a stride of 8 or more, and perhaps by one half.
_PIXEL_GAIN = 3
_EXPORT_ARGUMENTS = {"iou": "iou", "score_threshold": "conf", "cap": "max_det"}


@dataclass(frozen=True)
class Flow:
    """The operators between a tensor and the network's last convolutions."""

    nodes: Sequence[Node]  # down to each sigmoid or convolution

    @classmethod
    def of(cls, graph: Graph, name: str) -> "Flow":
        return cls([*graph.values_in(name, stop=[Op.SIGMOID])])

    def count(self, *ops: Op) -> int:
        return sum(node.op in ops for node in self.nodes)

    @property
    def is_sigmoid(self) -> bool:
        """Whether the values are those of a sigmoid, with no arithmetic after it."""
        changes = self.count(Op.CONV, Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.EXP)
        return self.count(Op.SIGMOID) > 0 and not changes


def cells(size: Size, strides: Sequence[int]) -> int:
    return sum(math.ceil(size[0] / stride) * math.ceil(size[1] / stride) for stride in strides)


def units_by_graph(network: Network, boxes: str) -> Sourced[BoxUnits]:
    """Tell pixels from normalized boxes by the factors that the graph applies to them."""
    graph, gain = network.graph, 1.0
    path = graph.path(boxes, Op.SUBTRACT) or graph.path(boxes, Op.ADD)
    for node, source in pairwise(path):
        if node.op in (Op.MULTIPLY, Op.DIVIDE):
            (other, *_) = [name for name in node.inputs if name != source.name] or node.inputs
            values = evaluate(graph, other)
            # Strides that follow a dynamic input size are no constants.
            factor = 8.0 if values is None else float(np.abs(values).max()) or 1.0
            gain *= factor if node.op is Op.MULTIPLY else 1 / factor
    return Sourced("pixels" if gain > _PIXEL_GAIN else "shares", "the factors in its graph")


@dataclass(frozen=True, kw_only=True)
class YoloHead(Head):
    """Its candidates are [1, N, columns] or [1, columns, N]. Each row starts with a box."""

    has_objectness: ClassVar[bool] = False

    converter: ScoreActivation | None = "sigmoid"
    x_first: bool = True
    from_pytorch: bool = True
    columns_first: bool = False
    corners: bool = False  # a box is x1, y1, x2, y2, not centre and size
    units: Sourced[BoxUnits] = IOSpec.box_units
    info: ExportInfo | None = None

    @classmethod
    def of_rows(cls, network: Network, tensor: Tensor, **fields: Any) -> Self | None:
        """Return the head for one output, or None if its shape cannot hold boxes and classes."""
        shape, first = tensor.shape or (1, None, None), 4 + cls.has_objectness
        if len(shape) != 3:
            return None
        named = first + len(network.info.names) if network.info and network.info.names else None
        wide = [side for side in shape[1:] if side and side > first]
        columns = named if named in shape[1:] or not tensor.shape else min(wide, default=None)
        size = network.input.network_size
        if columns is not named and size and len(wide) == 2:
            # On a small input, a model with many classes has fewer candidates than columns.
            counts = {n * cells(size, (8, 16, 32)) for n in (1, 3)}
            columns = next((side for side in wide if side not in counts), columns)
        if columns is None or columns < _LEAST_COLUMNS:
            return None
        columns_first = shape[1] == columns if shape[1] != shape[2] else not cls.has_objectness
        usual: dict[str, Any] = {
            "units": units_by_graph(network, tensor.node),
            "tensors": {"candidates": tensor},
        }
        return cls(
            classes=columns - first,
            columns_first=columns_first,
            info=network.info,
            **usual | fields,
        )

    @property
    def labels(self) -> LabelMap | None:
        return self.info.labels if self.info else None

    def conventions(self, spec: IOSpec) -> IOSpec:
        # Its own library feeds a file with its metadata this way, whatever the graph does.
        origin = Origin.FILE if self.info else Origin.CONVENTION
        source = "its Ultralytics metadata" if self.info else ULTRALYTICS
        size = Sourced(self.info.size, source) if self.info and self.info.size else None
        return replace(
            spec,
            size=size or guessed((640, 640), "a guess: the usual size of YOLO models"),
            channels=Sourced("rgb", source, origin) if spec.channels.assumed else spec.channels,
            scaling=Sourced(UNIT, source, origin) if spec.scaling.assumed else spec.scaling,
            resize=Sourced("letterbox", source, origin),
            pad_value=(114, 114, 114),
            antialias=False,
            box_order=Sourced("xyxy", f"the layout of {self.title}"),
            box_units=self.units,
            class_base=Sourced(0, f"the layout of {self.title}"),
            nms=Nms(iou=0.7, score_threshold=0.001, max_detections=300),
        )

    def decode(
        self, values: Mapping[str, Array], spec: IOSpec, shared: Decoder | None
    ) -> RawOutput:
        parts = [self._by_column(array) for array in values.values()]
        columns, first = np.concatenate(parts) if parts[1:] else parts[0], 4 + self.has_objectness
        if len(columns) != first + (self.classes or len(columns) - first) or len(columns) <= first:
            raise bad_shapes(values, f"rows of {first + (self.classes or 1)} values")
        with np.errstate(all="ignore"):  # NaN and overflow are reported as violations
            # The graph ends in a sigmoid, so only rounding can take a score out of its range.
            scores = np.clip(columns[4:], 0, 1)
            scores = scores[1:] * scores[0] if self.has_objectness else scores
            boxes = self.decode_boxes(columns[:4], spec)
        if not self.corners:
            boxes = np.concatenate([boxes[:2] - boxes[2:] / 2, boxes[:2] + boxes[2:] / 2])
        boxes = boxes.T if not (self.outputs or spec.x_first) else boxes[[1, 0, 3, 2]].T
        return RawOutput.of(Candidates(np.ascontiguousarray(scores.T), boxes))

    def decode_boxes(self, columns: Array, spec: IOSpec) -> Array:
        """Finish the four box columns, for a graph that leaves some of that to the application."""
        return columns

    def describe_candidates(self, spec: IOSpec, hints: Hints) -> RawDecoding:
        if self.classes is None:
            raise CannotError(
                "It does not state its number of classes. Export it with a fixed one."
            )
        first = 4 + self.has_objectness

        def columns(start: int, stop: int | None) -> tuple[Columns]:
            width = first + (self.classes or 0)
            return (Columns("candidates", width, start, stop, self.columns_first),)

        boxes, scores = columns(0, 4), columns(first, None)
        if "scores" in self.tensors:
            boxes = (Columns("boxes", 4, columns_first=self.columns_first),)
            scores = (Columns("scores", self.classes, columns_first=self.columns_first),)
        return RawDecoding(
            boxes=boxes,
            scores=scores,
            objectness=columns(4, 5) if self.has_objectness else (),
            box_form="corners" if self.corners else "centre_size",
            x_first=spec.x_first,
            pixels_of=spec.network_size if spec.box_units.value == "pixels" else None,
            clips_scores=any(tensor.quantization for tensor in self.tensors.values()),
            nms=spec.nms,
        )

    def word(self, remedy: r.Remedy) -> str | None:
        match remedy:
            case r.SetNms("per_class"):
                return "To keep them, export with agnostic_nms=False."
            case r.SetNms(option, value) if option in _EXPORT_ARGUMENTS:
                value = max(value, 0.001)  # its exporter takes 0 to mean the default
                return f"Export with {_EXPORT_ARGUMENTS[option]}={value:.3g}."
            case r.SetInputSize(size):
                return f"Export with imgsz={[*size]}: height comes first."
            case r.UseWeightsOf():
                return "Export every format from the same checkpoint file."
            case r.ReverseChannels():
                return "Convert it without reversing the channels."
            case r.Rescale(should_take=should_take):
                return f"Convert it without a mean or a scale, so that it takes {should_take}."
        return None

    def _by_column(self, array: Array) -> Array:
        if array.ndim != 3:
            raise bad_shapes({"candidates": array}, "rows of a box and class scores")
        return np.asarray(array[0] if self.columns_first else array[0].T)
