"""What reading a file tells about it, in one form for every format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, Literal, TypeVar

from ssdgate.base.findings import ModelError
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.detection.boxes import STANDARD_SCALES, BoxCoder
from ssdgate.detection.types import Nms
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.graph import Graph, Tensor
from ssdgate.graph.score_range import ScoreRange, ValueRange, read_score_range
from ssdgate.images.picture import Resize
from ssdgate.sidefiles.labels import LabelMap

ScoreActivation = Literal["sigmoid", "softmax"]
T = TypeVar("T")
BoxUnits = Literal["shares", "pixels"]  # of the input's height and width
Files = Callable[[Sequence[str]], dict[str, bytes]]  # takes the tensors to tap

METADATA = "the TFLite metadata"


class Precision(StrEnum):
    """From the most faithful to the least."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT16 = "16-bit"  # integer activations, usually with 8-bit weights
    DYNAMIC = "dynamic-range"
    INT8 = "8-bit"

    @property
    def rank(self) -> int:
        return list(Precision).index(self)

    @property
    def quantized(self) -> bool:
        return self.calibrated or self is Precision.DYNAMIC

    @property
    def calibrated(self) -> bool:
        """Whether its activations have ranges that were measured on images."""
        return self in (Precision.INT16, Precision.INT8)


@dataclass(frozen=True)
class Sourced(Generic[T]):
    value: T
    source: str
    guessed: bool = False
    declared: bool = False


@dataclass(frozen=True, kw_only=True)
class ImageInput:
    tensor: Tensor
    layout: Literal["NHWC", "NCHW"]
    size: tuple[int, int] | None  # its own shape, or what it resizes any image to
    batch: int | None = 1  # None: any
    encoding: Literal["file", "example"] | None = None  # of a string input
    own_resize: Resize | None = None  # of a model that takes images of any size
    resized_to: tuple[int, int] | None = None  # by itself, ahead of the network
    own_scaling: Scaling | None = None  # what it does to pixels ahead of the network
    scales_from: Scaling = PIXELS  # what it must be fed for that
    has_batch_axis: bool = True
    network_range: tuple[float, float] | None = None  # of a quantizer after its own scaling
    calibrated: tuple[float, float] | None = None  # the range that its quantizer can hold

    @property
    def network_size(self) -> tuple[int, int] | None:
        return self.resized_to or self.size


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Detections, as the tensors boxes, classes, scores and perhaps count; or as rows of 7."""

    tensors: Mapping[str, Tensor]
    class_base: int
    classes: int | None = None
    rows_per_detection: int = 1
    source: str
    by_operator: bool = False  # so that roles, box order and class base are facts, not conventions
    x_first: bool = False
    in_pixels: str | None = None  # what in the file shows that its boxes are
    pixels_are_usual: bool = False  # in its framework
    misnamed: tuple[str, ...] = ()  # the roles whose tensors bear the name of another

    @property
    def box_order(self) -> str:
        return "xyxy" if self.x_first else "yxyx"

    @property
    def order(self) -> tuple[str, ...] | None:
        """The role at each position, if the outputs have positions."""
        roles = {t.position: role for role, t in self.tensors.items() if t.position is not None}
        return tuple(roles.get(n, "other") for n in range(max(roles) + 1)) if roles else None


@dataclass(frozen=True, kw_only=True)
class HeadTaps:
    """Where to find the heads: scores, and boxes or encodings, perhaps with anchors or priors."""

    tensors: Mapping[str, Tensor]
    inner: Mapping[str, Tensor] = field(default_factory=dict)  # of raw heads, beyond its outputs
    converter: ScoreActivation | None = None  # the one that the model uses
    converted_twice: bool = False
    logits: bool = False  # tapped ahead of the converter
    classes: int | None = None
    background: int | None = 0  # its column, when `classes` does not settle it
    scales: tuple[float, ...] = STANDARD_SCALES
    coder: BoxCoder | None = None  # that the file states outside its graph
    decodable: bool = True  # false for box tensors that are in no code we know
    x_first: bool = False
    traced: bool = False  # found by following edges, so worth trusting only once confirmed


@dataclass(frozen=True)
class Wiring:
    """What follows the network."""

    outputs: Outputs | None
    heads: HeadTaps | None
    nms: Nms | None = None
    nms_op: str | None = None
    unknown_outputs: Mapping[str, Tensor] = field(default_factory=dict)
    flaw: ModelError | None = None
    from_pytorch: bool = False
    by_torchvision: bool = False  # a whole model, with torchvision's own post-processing

    @property
    def taps(self) -> Mapping[str, Tensor]:
        return self.heads.tensors if self.heads else {}

    def score_range(self, graph: Graph, ranges: Mapping[str, ValueRange | None]) -> ScoreRange:
        """Return what the ranges of the quantized nodes allow the scores to be."""
        scores = self.taps.get("scores")
        raw = scores and self.heads and self.heads.logits and not self.heads.converter
        return read_score_range(
            graph,
            {name: value_range for name, value_range in ranges.items() if value_range},
            scores.node if scores and raw else None,
            scores.shape[-1] if scores and scores.shape else None,
        )


@dataclass(frozen=True, kw_only=True)
class Metadata:
    scaling: Scaling | None = None
    roles: tuple[str, ...] | None = None  # of its outputs, in order
    roles_assumed: bool = False  # as hosts do when a standard name is missing
    box_index: tuple[int, ...] | None = None  # where left, top, right and bottom are
    labels: LabelMap | None = None
    score_threshold: float | None = None  # which the Task Library applies by default
    calibrates_scores: bool = False  # hosts then transform the scores ahead of that threshold
    coder: BoxCoder | None = field(default=None, compare=False)  # for raw heads


@dataclass(frozen=True, kw_only=True)
class Program:
    """All that a worker needs to run a model. Equal programs are loaded once."""

    fingerprint: str = ""
    files: Files = field(compare=False)
    input: str
    outputs: tuple[str, ...]
    intermediates: tuple[str, ...] = ()
    takes_string: bool = False
    plain_kernels: bool = False  # no delegate, and no integer kernels
    tags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a file's converter recorded, or its format implies, about feeding it."""

    channels: Sourced[str] = Sourced("rgb", "TensorFlow's convention")
    stated_scaling: Sourced[Scaling] | None = None
    usual_scaling: Sourced[Scaling] | None = None  # if nothing else tells
    takes_training_range: bool = False
    forced: bool = False  # made from a graph that was not meant for this format
    from_pytorch: bool = False


@dataclass(frozen=True, kw_only=True)
class Detector:
    files: Files
    network_files: Files | None = None  # cut after the taps, if its runtime runs all or nothing
    dequantized_files: Callable[[], Files | None] = lambda: (
        None
    )  # as `dequantized_model` needs them
    quantized: Callable[[], Sequence[str]] = (
        tuple  # the refs of the quantized tensors that it computes
    )
    tags: tuple[str, ...] = ()
    precision: Precision
    input: ImageInput
    outputs: Outputs | None  # None when the heads are all that it returns
    heads: HeadTaps | None
    # With neither of those: its outputs, in a layout that is not known.
    unknown_outputs: Mapping[str, Tensor] = field(default_factory=dict)
    nms: Nms | None = None
    nms_op: str | None = None  # set when one operator with known semantics does it all
    convs: Callable[[], list[ConvWeights]] = list
    # Its layers, if their filters are padded and stored in an unknown order. Their biases are not.
    blocked_convs: Callable[[], list[ConvWeights]] = list
    keeps_filters: bool = False  # nothing that made it reorders or rescales them across layers
    flaw: ModelError | None = None  # that leaves no point in running it
    # Features of its runtime: could it do without each?
    needs: Mapping[str, bool] = field(default_factory=dict)
    head_ranges: tuple[tuple[float, float], ...] | None = None  # of 8-bit box offsets and logits
    score_range: Callable[[], ScoreRange] = ScoreRange
    metadata: Metadata = Metadata()
    conventions: Conventions = Conventions()

    @property
    def returned(self) -> Mapping[str, Tensor]:
        """By role."""
        part = self.outputs or self.heads
        return part.tensors if part else self.unknown_outputs

    @property
    def takes_training_range(self) -> bool:
        """The Object Detection API's TFLite exporter leaves normalization to the application."""
        named = "normalized_input_image_tensor" in self.input.tensor.label
        return named or self.conventions.takes_training_range
