"""The arguments of a format's `export`, which makes a new file from a correct one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.base.tolerances import Precision
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Array, Nms, ScoreActivation
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import IOSpec

STAMP = "exported by ssdgate"


@dataclass(frozen=True)
class Kind:
    """A kind of file to write. Whatever its spec leaves unset gets the format's default."""

    file_name: str = ""
    precision: Precision = Precision.FLOAT32
    spec: IOSpec = field(default_factory=IOSpec.of_type)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The correct file to export from, and what running it showed."""

    path: Path
    format: str
    spec: IOSpec
    size: tuple[int, int]
    network_scaling: Scaling
    coder: BoxCoder | None
    classes: int | None
    converter: ScoreActivation | None
    nms: Nms
    heads: tuple[str, str] | None = None  # the refs of its offsets and scores, if it has anchors
    x_first: bool = False  # of those offsets
    exporter_info: bool = False  # whether it has Ultralytics' metadata


@dataclass(frozen=True, kw_only=True)
class ExportJob:
    source: Source
    precision: Precision
    spec: IOSpec
    nms: Nms
    output: Path
    replaces: Path | None = None  # a file of its format, whose names and metadata it keeps
    may_raise_opset: bool = False  # above the old file's, to quantize each filter on its own
    pixels: Sequence[Array] = field(default=(), repr=False)  # RGB images, to calibrate on

    @property
    def keeps_the_outputs(self) -> bool:
        """Whether a TFLite file is the whole source, and is not cut at the heads of an SSD."""
        source = self.source
        same_roles = {*self.spec.roles} == {*source.spec.roles}
        if source.format == "tflite":
            return source.heads is None or (same_roles and source.x_first)
        return source.format == "onnx" and (not (source.heads and source.coder) or same_roles)

    def calibration(self, scaling: Scaling, channels: str, layout: str) -> Iterator[Array]:
        for image in self.pixels:
            ordered = image[None, ..., :: -1 if channels == "bgr" else 1]
            values = ((ordered - np.array(scaling.mean)) / scaling.std).astype(np.float32)
            yield np.ascontiguousarray(values.transpose(0, 3, 1, 2) if layout == "NCHW" else values)

    def decoding(self) -> tuple[BoxCoder, int]:
        """Return the source's box coder and its number of classes."""
        if self.source.coder is None or self.source.classes is None:
            raise CannotError(
                "The anchors of its source could not be worked out. Give its pipeline.config too, "
                "or declare its anchors in ssdgate.toml."
            )
        return self.source.coder, self.source.classes

    def outputs_of_the_source(self) -> list[tuple[Tensor, str]]:
        """Return each output of the source that a conversion keeps, with its new name."""
        own = self.source.spec.outputs
        if not self.spec.outputs:
            return [(tensor, tensor.label) for role, tensor in own if role != "other"]
        known = {r if r != "other" else t.label.removesuffix(":0"): t for r, t in own}
        kept = []
        for role, tensor in self.spec.outputs:
            key = role if role != "other" else tensor.label.removesuffix(":0")
            if key not in known:
                raise CannotError(f"Its source has no output for its {key}. Export it again.")
            kept.append((known[key], tensor.label))
        return kept


@dataclass(frozen=True, kw_only=True)
class Tools:
    """How to patch and export a format. A child process imports the code by its package name."""

    package: str  # in `formats`, with the modules `patching` and `exporting`
    patches: frozenset[type] = frozenset()  # the remedies that `patch` can apply
    sources: tuple[str, ...] = ()  # the formats that it can be made from
    last_resorts: tuple[str, ...] = ()  # those of them to use only if there is no other
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # by the names that --to takes
