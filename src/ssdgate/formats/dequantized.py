"""Builds a dequantized model: a file's own weights, with no activation rounded or clipped."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from ssdgate.base.tolerances import Precision
from ssdgate.formats.detector import Detector
from ssdgate.graph.graph import Tensor
from ssdgate.graph.score_range import ScoreRange


def dequantized_model(detector: Detector) -> Detector | None:
    """Return the model in float32, or None if it already is or cannot be dequantized."""
    files = detector.dequantized_files() if detector.precision is not Precision.FLOAT32 else None
    if files is None:
        return None
    head = detector.head
    image = replace(detector.input, tensor=_in_float(detector.input.tensor), calibrated=None)
    return replace(
        detector,
        files=files,
        network_files=None,
        precision=Precision.FLOAT32,
        spec=replace(detector.spec, input=image),
        head=replace(
            head,
            outputs=head.outputs and replace(head.outputs, tensors=_all_in_float(head.returned)),
            tensors=_all_in_float(head.tensors),
            unknown_outputs=_all_in_float(head.unknown_outputs),
        ),
        convs=cache(
            lambda: [replace(k, reads=k.reads and _in_float(k.reads)) for k in detector.convs()]
        ),
        head_ranges=None,
        score_range=ScoreRange,
    )


def _in_float(tensor: Tensor) -> Tensor:
    return replace(tensor, dtype="float32", quantization=None) if tensor.quantization else tensor


def _all_in_float(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {role: _in_float(tensor) for role, tensor in tensors.items()}
