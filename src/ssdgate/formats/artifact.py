"""What reading a file tells about it, in one form for every format."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from ssdgate.base.findings import ArtifactError
from ssdgate.detection.boxes import STANDARD_SCALES
from ssdgate.detection.types import Nms
from ssdgate.formats.graph import Tensor
from ssdgate.formats.kernels import Kernel
from ssdgate.formats.side_files.labels import LabelMap
from ssdgate.images.picture import Resize

Converter = Literal["sigmoid", "softmax"]
Triple = tuple[float, float, float]
Files = Callable[[Sequence[str]], dict[str, bytes]]  # takes the tensors to tap


class Precision(StrEnum):
    """From the most faithful to the least."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    DYNAMIC = "dynamic-range"
    INT8 = "8-bit"

    @property
    def rank(self) -> int:
        return list(Precision).index(self)

    @property
    def quantized(self) -> bool:
        return self in (Precision.DYNAMIC, Precision.INT8)


@dataclass(frozen=True)
class Scaling:
    """Pixels become (pixel - mean) / std, channel by channel."""

    mean: Triple
    std: Triple

    @classmethod
    def between(cls, low: float, high: float) -> "Scaling":
        std = 255 / (high - low)
        mean = 0.0 - low * std
        return cls((mean, mean, mean), (std, std, std))

    @property
    def span(self) -> tuple[float, float]:
        pairs = list(zip(self.mean, self.std, strict=True))
        return min((0 - m) / s for m, s in pairs), max((255 - m) / s for m, s in pairs)

    @property
    def inverse(self) -> "Scaling":
        """What must be fed for this scaling to give pixels."""
        mean, std = -self.mean[0] / self.std[0], 1 / self.std[0]
        return Scaling((mean, mean, mean), (std, std, std))

    @property
    def written(self) -> tuple[str, str]:
        """Its mean and its std as a config has them: one number if all channels share it."""

        def write(values: Triple) -> str:
            listed = [f"{value:.7g}" for value in values]
            return listed[0] if len(set(listed)) == 1 else f"[{', '.join(listed)}]"

        return write(self.mean), write(self.std)

    def is_close(self, other: "Scaling") -> bool:
        pairs = zip(self.mean + self.std, other.mean + other.std, strict=True)
        return all(math.isclose(ours, theirs, rel_tol=0.01) for ours, theirs in pairs)

    def __str__(self) -> str:
        if len(set(self.mean)) == len(set(self.std)) == 1:
            return "{:.5g}..{:.5g}".format(*(round(end, 2) + 0.0 for end in self.span))
        mean, std = ([round(value, 2) for value in side] for side in (self.mean, self.std))
        return f"(pixel - {mean}) / {std}"


PIXELS = Scaling.between(0, 255)
SIGNED_UNIT = Scaling.between(-1, 1)
UNIT = Scaling.between(0, 1)
IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
MEAN_SUBTRACTED = Scaling((123.68, 116.779, 103.939), (1.0, 1.0, 1.0))
COMMON_SCALINGS = (SIGNED_UNIT, UNIT, PIXELS, IMAGENET, MEAN_SUBTRACTED)


@dataclass(frozen=True, kw_only=True)
class ImageInput:
    tensor: Tensor
    layout: Literal["NHWC", "NCHW"]
    size: tuple[int, int] | None  # its own shape, or what it resizes any image to
    batch: int | None = 1  # None: any
    encoding: Literal["file", "example"] | None = None  # of a string input
    own_resize: Resize | None = None  # of a model that takes images of any size
    own_scaling: Scaling | None = None  # what it does to pixels ahead of the network
    calibrated: tuple[float, float] | None = None  # the range that its quantizer can hold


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
    converter: Converter | None = None  # the one that the model uses
    logits: bool = False  # tapped ahead of the converter
    classes: int | None = None
    background: int | None = 0  # its column, when `classes` does not settle it
    scales: tuple[float, ...] = STANDARD_SCALES
    decodable: bool = True  # false for box tensors that are in no code we know
    x_first: bool = False
    traced: bool = False  # found by following edges, so worth trusting only once confirmed


@dataclass(frozen=True, kw_only=True)
class Metadata:
    scaling: Scaling | None = None
    roles: tuple[str, ...] | None = None  # of its outputs, in order
    labels: LabelMap | None = None


@dataclass(frozen=True, kw_only=True)
class Program:
    """All that a worker needs to run a model. Equal programs are loaded once."""

    fingerprint: str
    files: Files = field(compare=False)
    input: str
    outputs: tuple[str, ...]
    taps: tuple[str, ...] = ()
    takes_string: bool = False
    plain_kernels: bool = False  # no delegate, and no integer kernels
    tags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detector:
    runtime: str
    files: Files
    network_files: Files | None = None  # cut after the taps, if its runtime runs all or nothing
    tags: tuple[str, ...] = ()
    precision: Precision
    input: ImageInput
    outputs: Outputs | None  # None when the heads are all that it returns
    heads: HeadTaps | None
    nms: Nms | None = None
    nms_op: str | None = None  # set when one operator with known semantics does it all
    kernels: Callable[[], list[Kernel]]
    needs: Mapping[str, bool]  # features of its runtime: could it do without each?
    head_ranges: tuple[tuple[float, float], ...] | None = None  # of 8-bit box offsets and logits
    metadata: Metadata = field(default_factory=Metadata)
    converter_flags: Mapping[str, str] = field(default_factory=dict)


class SupportingFileError(ArtifactError):
    """No model, yet at home beside one. It fails only when it is offered as the model."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Artifact:
    path: Path
    format: str
    sha256: str
    fingerprint: str = ""  # covers its weights too, where those are in other files
    size: int = 0  # in bytes, with its weights
    detector: Detector | None = None
    problem: ArtifactError | None = None
