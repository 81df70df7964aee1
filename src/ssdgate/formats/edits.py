"""Changes to a file in place. A format's `mend(path, edit)` makes one, or raises CannotError."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ssdgate.base import remedies
from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder
from ssdgate.graph.score_range import ValueRange as ValueRange


@dataclass(frozen=True)
class SetCoder:
    coder: BoxCoder


@dataclass(frozen=True)
class StateActivations:
    """Writes out each ReLU that only a range implied. It returns whether any was a guess."""

    placeholders: bool  # the ranges were never measured, so they imply nothing


@dataclass(frozen=True)
class SetRanges:
    ranges: Mapping[str, ValueRange]  # by the ref of a quantized tensor
    sigmoid_heads: Sequence[str] = ()  # convolutions whose logits matter only near zero


@dataclass(frozen=True)
class InFloat:
    """The file keeps the types of its inputs and outputs."""

    layers: Sequence[str] | None = None  # convolutions, up to the next one; None: all


@dataclass(frozen=True)
class Describe:
    """Completes the metadata for host libraries, and keeps whatever of it is right.

    `scaling` and `labels` are used only where the file has none that hosts can use.
    """

    scaling: Scaling
    labels: Sequence[str]
    inherits: Path | None = None  # the file that it replaces, whose metadata it starts from


@dataclass(frozen=True)
class MoveScaling:
    """Moves the scaling of a float input into the network, for a host that cannot apply it."""

    takes: Scaling
    should_take: Scaling


@dataclass(frozen=True)
class OrderOutputs:
    roles: tuple[str, ...]  # by position; "other" stands for any output


@dataclass(frozen=True)
class Downgrade:
    version: str  # of the runtime that must load it


Edit = (
    SetCoder
    | StateActivations
    | SetRanges
    | InFloat
    | Describe
    | MoveScaling
    | OrderOutputs
    | Downgrade
    | remedies.SetNms
    | remedies.WriteMetadata
    | remedies.SetScoreConverter
    | remedies.ReverseChannels
    | remedies.Rescale
    | remedies.NameOutputs
    | remedies.ExportForInference
)


def quantization_params(value_range: ValueRange, lowest_code: int = 0) -> tuple[float, int]:
    """The scale and zero point of 256 codes that cover `value_range`, with zero among them."""
    low, high = min(value_range[0], 0.0), max(value_range[1], 0.0)
    scale = max(high - low, 1e-3) / 255
    return scale, lowest_code + round(-low / scale)
