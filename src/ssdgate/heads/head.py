"""A head knows how one kind of detector lays out its outputs, and how to decode them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import ModelError
from ssdgate.base.remedies import Remedy
from ssdgate.base.tolerances import Precision
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Array, Candidates, Nms, ScoreActivation
from ssdgate.graph.graph import Graph, Node, Op, Tensor
from ssdgate.graph.io_spec import ImageInput, IOSpec, by_convention
from ssdgate.graph.score_range import ScoreRange, ValueRange, read_score_range
from ssdgate.heads.decoding import Decoding, describe_detections
from ssdgate.heads.detections import (
    FinalOutput,
    Outputs,
    Violation,
    Violations,
    read_outputs,
    score_violations,
)
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.pipeline import Pipeline
from ssdgate.sidefiles.ultralytics import ExportInfo


@dataclass(frozen=True)
class Network:
    """The parts of a model from which its head is recognised. The file name is never used."""

    graph: Graph
    input: ImageInput
    outputs: Mapping[str, Tensor]  # by name; one tensor may have several
    from_pytorch: bool = False
    info: ExportInfo | None = None  # its exporter's metadata
    declared: str | None = None  # the head that the user says it has, which then needs no proof

    @property
    def tensors(self) -> list[Tensor]:
        return [*dict.fromkeys(self.outputs.values())]

    @property
    def nms_nodes(self) -> list[Node]:
        return self.graph.find(Op.NMS, Op.COMBINED_NMS)


@dataclass(frozen=True)
class Decoder:
    """The constants that turn raw outputs into candidates. One export can use another's."""

    coder: BoxCoder | None
    classes: int | None
    converter: ScoreActivation | None
    precision: Precision  # of the file that it comes from, which may have rounded its anchors
    source: str = "another export"
    background: int | None = None  # the background column, if `classes` is not known


@dataclass(frozen=True)
class RawOutput:
    """One image's result ahead of NMS."""

    candidates: Candidates
    violations: Violations
    encodings: Array | None  # the box offsets, for a head that has anchors
    coder: BoxCoder | None  # the file's own
    columns: int  # of its scores, with any background

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        encodings: Array | None = None,
        coder: BoxCoder | None = None,
        columns: int = 0,
    ) -> "RawOutput":
        """Validate the candidates. NMS drops a NaN silently, so detections would not show it."""
        scores = candidates.scores
        violations = score_violations(scores, Violation.HEAD_SCORES, "a score ahead of NMS")
        if not np.isfinite(candidates.boxes).all():
            violations[Violation.HEAD_BOXES] = "a box ahead of NMS is not finite"
        return cls(candidates, violations, encodings, coder, columns or scores.shape[1])


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the rest of a release says about decoding one file, for the code that is written."""

    anchors: Array | None = None  # this and the next three come from the config
    box_scales: tuple[float, ...] | None = None
    converter: ScoreActivation | None = None
    background: bool | None = None
    config: Pipeline | None = None
    from_pytorch: bool = False
    # Takes the class counts that the model may have, and returns the label map that fits best.
    class_names: Callable[..., Mapping[int, str]] = lambda *counts: {}
    # If the model was run: what its raw outputs were decoded with, and one image's result.
    shared: Decoder | None = None
    sample: RawOutput | None = None


@dataclass(frozen=True, kw_only=True)
class Head:
    """The outputs of one file. This base class is for a file that shows only final detections.

    A new kind of detector is a subclass with `recognise`, `decode` and `describe_candidates`, and
    one line in `heads/registry.py`. Every check, diagnosis and report then applies to it, and
    code is written for it in every language.
    """

    name: ClassVar[str] = "detections"  # as in the config
    title: ClassVar[str] = "SSD"  # as in messages

    outputs: Outputs | None = None  # its final detections, if it returns those
    nms: Nms | None = None
    nms_op: str | None = None  # set if one operator with known semantics does all post-processing
    # By role, the tensors that `decode` gets. Beside `outputs` they are intermediate tensors.
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    inner: Mapping[str, Tensor] = field(default_factory=dict)  # intermediate ones, for raw outputs
    unknown_outputs: Mapping[str, Tensor] = field(default_factory=dict)
    in_a_list: bool = False  # `unknown_outputs` list detections, so their order is not stable
    traced: bool = False  # `tensors` were found by following edges, so a run must confirm them
    converter: ScoreActivation | None = None  # the one that the model uses
    converted_twice: bool = False
    logits: bool = False  # the scores in `tensors` come ahead of the converter
    classes: int | None = None
    background: int | None = None  # the background column, if `classes` does not tell
    x_first: bool = False  # of the boxes in `tensors`
    takes_anchors: bool = False  # its boxes are offsets that anchors decode
    coder: BoxCoder | None = None  # anchors that the file states outside its graph
    from_pytorch: bool = False
    flaw: ModelError | None = None
    # The nodes that give its `scores` and `boxes`, where one of `tensors` holds both.
    parts: Mapping[str, Tensor] = field(default_factory=dict)
    network: Network | None = field(default=None, compare=False, repr=False)

    @classmethod
    def recognise(cls, network: Network) -> "Head | None":
        """Return the head if the network proves to have this layout, and else None."""
        raise NotImplementedError

    def conventions(self, spec: IOSpec) -> IOSpec:
        """Add what this kind of detector implies to what the file states."""
        if not self.from_pytorch or spec.channels != IOSpec.channels:
            return spec
        return replace(spec, channels=by_convention("rgb", "PyTorch's convention"))

    def decode(
        self, values: Mapping[str, Array], spec: IOSpec, shared: Decoder | None
    ) -> RawOutput:
        """Turn the dequantized values of `tensors` into candidates, with y first."""
        raise NotImplementedError

    def decode_detections(
        self, arrays: Mapping[str, Array], spec: IOSpec, classes: int | None
    ) -> FinalOutput:
        """Turn the values of `outputs` into detections."""
        assert self.outputs
        return read_outputs(self.outputs, arrays, spec, classes)

    def describe(self, spec: IOSpec, hints: Hints) -> Decoding:
        """Describe how its outputs become detections, or raise `CannotError` with the reason."""
        if self.outputs:
            return describe_detections(self.outputs, spec)
        return self.describe_candidates(spec, hints)

    def describe_candidates(self, spec: IOSpec, hints: Hints) -> Decoding:
        """Describe what `decode` does. `ssdgate kit` tests the description against it."""
        raise CannotError("ssdgate does not know how to decode its outputs.")

    def word(self, remedy: Remedy) -> str | None:
        """Return a remedy in the words of this kind's own exporter, if it has other words."""
        return None

    def keypoints(self, values: Mapping[str, Array]) -> Array | None:
        """Return the landmarks in the values of `tensors`. They are only compared as tensors."""
        return None

    @property
    def has_keypoints(self) -> bool:
        return False

    @property
    def labels(self) -> LabelMap | None:
        """The class names that its exporter stored."""
        return None

    @property
    def last_nodes(self) -> Mapping[str, Tensor]:
        """By role, the nodes that tell its class layers from its box layers."""
        return self.parts or self.tensors

    @property
    def returned(self) -> Mapping[str, Tensor]:
        """The model's outputs that ssdgate reads, by role."""
        return self.outputs.tensors if self.outputs else self.tensors or self.unknown_outputs

    @property
    def score_columns(self) -> int | None:
        """How many scores each candidate has, with any background, if the file states it."""
        shape = self.tensors["scores"].shape if "scores" in self.tensors else None
        return self.classes or (shape[-1] if shape else None)

    def score_range(self, graph: Graph, ranges: Mapping[str, ValueRange | None]) -> ScoreRange:
        """Return what the ranges of the quantized nodes allow the scores to be."""
        scores = self.tensors.get("scores")
        return read_score_range(
            graph,
            {name: limits for name, limits in ranges.items() if limits},
            scores.node if scores and self.logits and not self.converter else None,
            scores.shape[-1] if scores and scores.shape else None,
        )
