"""What a format's `export(recipe)` is given, to make a new file from a sound one."""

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
    """A kind of file to write. Where its spec has only defaults, the format's usual ones apply."""

    file_name: str = ""
    precision: Precision = Precision.FLOAT32
    spec: IOSpec = field(default_factory=IOSpec.of_type)


@dataclass(frozen=True, kw_only=True)
class Source:
    """A sound file, and what running it showed."""

    path: Path
    format: str
    spec: IOSpec
    size: tuple[int, int]
    network_scaling: Scaling
    coder: BoxCoder | None
    classes: int | None
    converter: ScoreActivation | None
    nms: Nms


@dataclass(frozen=True, kw_only=True)
class ExportJob:
    source: Source
    precision: Precision
    spec: IOSpec
    nms: Nms
    output: Path
    replaces: Path | None = None  # a file of its format, whose names and metadata it keeps
    pixels: Sequence[Array] = field(default=(), repr=False)  # RGB images, to calibrate on

    def calibration(self, scaling: Scaling, channels: str, layout: str) -> Iterator[Array]:
        for image in self.pixels:
            ordered = image[None, ..., :: -1 if channels == "bgr" else 1]
            values = ((ordered - np.array(scaling.mean)) / scaling.std).astype(np.float32)
            yield np.ascontiguousarray(values.transpose(0, 3, 1, 2) if layout == "NCHW" else values)

    def decoding(self) -> tuple[BoxCoder, int]:
        """The source's anchors and its number of classes."""
        if self.source.coder is None or self.source.classes is None:
            raise CannotError(
                "The anchors of its source could not be worked out. Give its pipeline.config too, "
                "or export the checkpoint at a fixed size."
            )
        return self.source.coder, self.source.classes

    def outputs_of_the_source(self) -> list[tuple[Tensor, str]]:
        """For a conversion of the whole source: each output to keep, and its new name."""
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
    """How a format is mended and made. Both run in a child, so they go by their names."""

    package: str  # in `formats`, with the modules `mending` and `exporting`
    patches: frozenset[type] = frozenset()  # the remedies for which `patch` has a way
    sources: tuple[str, ...] = ()  # the formats that it can be made from
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # by the names that --to takes
