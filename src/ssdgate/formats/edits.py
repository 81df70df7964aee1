"""Changes to a file in place. A format's `mend(path, edit)` makes one, or raises CannotError."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ssdgate.base import remedies
from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder

Span = tuple[float, float]


@dataclass(frozen=True)
class SetCoder:
    coder: BoxCoder


@dataclass(frozen=True)
class StateActivations:
    """Writes out each ReLU that only a range implied. It returns whether any was a guess."""

    placeholders: bool  # the ranges were never measured, so they imply nothing


@dataclass(frozen=True)
class SetRanges:
    spans: Mapping[str, Span]  # by the ref of a quantized tensor
    sigmoid_heads: Sequence[str] = ()  # convolutions whose logits matter only near zero


@dataclass(frozen=True)
class InFloat:
    """The file keeps the types of its inputs and outputs."""

    layers: Sequence[str] | None = None  # convolutions, up to the next one; None: all


@dataclass(frozen=True)
class Describe:
    """Metadata for host libraries."""

    scaling: Scaling
    labels: Sequence[str]


@dataclass(frozen=True)
class Downgrade:
    version: str  # of the runtime that must load it


Edit = (
    SetCoder
    | StateActivations
    | SetRanges
    | InFloat
    | Describe
    | Downgrade
    | remedies.SetNms
    | remedies.SetScoreConverter
    | remedies.ReverseChannels
    | remedies.Rescale
    | remedies.NameOutputs
    | remedies.ExportForInference
)


def coding(span: Span, lowest_code: int = 0) -> tuple[float, int]:
    """The scale and zero point of 256 codes that cover `span`, with zero among them."""
    low, high = min(span[0], 0.0), max(span[1], 0.0)
    scale = max(high - low, 1e-3) / 255
    return scale, lowest_code + round(-low / scale)
