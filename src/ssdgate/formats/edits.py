"""In-place changes to a model file. A format's `patch` applies one, or raises CannotError."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ssdgate.base import remedies
from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder
from ssdgate.graph.graph import Graph, Op
from ssdgate.graph.score_range import ValueRange as ValueRange


@dataclass(frozen=True)
class SetCoder:
    coder: BoxCoder


@dataclass(frozen=True)
class StateActivations:
    """Adds each ReLU that only a quantization range implied. `patch` returns if it guessed any."""

    placeholders: bool  # the ranges were never measured, so they imply nothing


@dataclass(frozen=True)
class SetRanges:
    ranges: Mapping[str, ValueRange]  # by the ref of a quantized tensor
    sigmoid_heads: Sequence[str] = ()  # convolutions whose logits matter only near zero


@dataclass(frozen=True)
class InFloat:
    """Converts layers to float. The model's inputs and outputs keep their types."""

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
class StoreFields:
    """Sets these fields of Ultralytics' metadata in the file, and keeps its other fields."""

    fields: Mapping[str, Any]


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
    | StoreFields
    | MoveScaling
    | OrderOutputs
    | Downgrade
    | remedies.SetNms
    | remedies.DecodeInFloat
    | remedies.WriteMetadata
    | remedies.SetScoreConverter
    | remedies.ReverseChannels
    | remedies.Rescale
    | remedies.NameOutputs
    | remedies.UpsampleByResize
    | remedies.ExportForInference
)


def activation_change(graph: Graph, scores: str, wanted: str | None) -> tuple[str, Op] | None:
    """Return the node to change so that the scores get one `wanted` activation, and its new op.

    The op is COPY if the node is a second activation. Return None if there is no activation.
    """
    if not (path := graph.path(scores, Op.SIGMOID, Op.SOFTMAX)):
        return None
    last, op = path[-1], Op.SOFTMAX if wanted == "softmax" else Op.SIGMOID
    earlier = graph.nodes[graph.copied_from(last.inputs[0])[-1]]
    if earlier.op not in (Op.SIGMOID, Op.SOFTMAX):
        return last.name, op
    return last.name if earlier.op is op or not wanted else earlier.name, Op.COPY


def quantization_params(value_range: ValueRange, lowest_code: int = 0) -> tuple[float, int]:
    """Return the 8-bit scale and zero point that cover `value_range` and include zero."""
    low, high = min(value_range[0], 0.0), max(value_range[1], 0.0)
    scale = max(high - low, 1e-3) / 255
    return scale, lowest_code + round(-low / scale)
