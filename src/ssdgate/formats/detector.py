"""What reading a file tells about it, in one form for every format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ssdgate.base.findings import ModelError
from ssdgate.base.scaling import Scaling
from ssdgate.base.tolerances import Precision
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Nms
from ssdgate.graph.conv_weights import ConvWeights
from ssdgate.graph.io_spec import ImageInput, IOSpec
from ssdgate.graph.score_range import ScoreRange
from ssdgate.heads.detections import Outputs
from ssdgate.heads.head import Head
from ssdgate.sidefiles.labels import LabelMap

Files = Callable[[Sequence[str]], dict[str, bytes]]  # takes the intermediate tensors to return

METADATA = "the TFLite metadata"


@dataclass(frozen=True, kw_only=True)
class Metadata:
    scaling: Scaling | None = None
    roles: tuple[str, ...] | None = None  # of its outputs, in order
    roles_assumed: bool = False  # a standard name is missing, so libraries assume an order
    box_index: tuple[int, ...] | None = None  # where left, top, right and bottom are
    labels: LabelMap | None = None
    score_threshold: float | None = None  # which the Task Library applies by default
    calibrates_scores: bool = False  # libraries then transform scores before thresholding
    coder: BoxCoder | None = field(default=None, compare=False)  # for raw heads


@dataclass(frozen=True, kw_only=True)
class Detector:
    """What a format's reader found in a model file."""

    files: Files
    network_files: Files | None = None  # the model cut before its post-processing, for timing
    dequantized_files: Callable[[], Files | None] = lambda: None
    quantized: Callable[[], Sequence[str]] = tuple  # the refs of its quantized activations
    tags: tuple[str, ...] = ()  # of a SavedModel
    precision: Precision
    spec: IOSpec  # as far as the file and the conventions of its format tell
    head: Head
    convs: Callable[[], list[ConvWeights]] = list
    # Replaces `convs` if the filters are padded and reordered. Only the biases are usable.
    blocked_convs: Callable[[], list[ConvWeights]] = list
    keeps_filters: bool = False  # its converter neither reorders nor rescales filters
    flaw: ModelError | None = None  # a fault so serious that the model is not run
    # The runtime features that it uses, each with whether it is optional.
    needs: Mapping[str, bool] = field(default_factory=dict)
    head_ranges: tuple[tuple[float, float], ...] | None = None  # of 8-bit box offsets and logits
    score_range: Callable[[], ScoreRange] = ScoreRange
    metadata: Metadata = Metadata()
    expects_normalized_input: bool = False  # as its post-processing operator implies
    forced: bool = False  # converted from a graph that was not meant for this format

    @property
    def input(self) -> ImageInput:
        return self.spec.input

    @property
    def outputs(self) -> Outputs | None:
        return self.head.outputs

    @property
    def nms(self) -> Nms | None:
        return self.head.nms

    @property
    def takes_training_range(self) -> bool:
        """Whether the application must normalize its input, as for the API's TFLite exports."""
        named = "normalized_input_image_tensor" in self.input.tensor.label
        return named or self.expects_normalized_input
