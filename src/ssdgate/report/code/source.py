"""Renders the templates of source files for one model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ssdgate.base.scaling import PIXELS
from ssdgate.graph.graph import Tensor
from ssdgate.heads.decoding import Columns, Decoding, RawDecoding
from ssdgate.heads.head import Hints
from ssdgate.release.release import Export, Release
from ssdgate.report.code.anchor_grids import find_grids
from ssdgate.report.code.constants import Constant, input_constants, output_constants
from ssdgate.report.code.languages import Language
from ssdgate.subjects.preprocessing import MIN_SIDE

_MAX_LABELS = 5000  # a longer list would exceed Java's limit on the size of a method


@dataclass(frozen=True)
class SourceCode:
    """All that the templates know about a model. A user's text goes through their `quote`."""

    export: Export
    decoding: Decoding | None  # None if ssdgate cannot decode its outputs
    outputs: Mapping[str, Tensor]  # by role
    labels: Mapping[int, str] = field(default_factory=dict)

    @property
    def raw(self) -> RawDecoding | None:
        return self.decoding if isinstance(self.decoding, RawDecoding) else None

    @property
    def batch(self) -> int:
        return self.export.spec.input.batch or 1

    @property
    def batched(self) -> list[str]:
        """The outputs that hold the results of several images, because the batch is fixed."""
        shapes = {role: tensor.shape or () for role, tensor in self.outputs.items()}
        return [role for role in shapes if self.batch > 1 and shapes[role][:1] == (self.batch,)]

    def label(self, number: int) -> str:
        return self.labels.get(number, str(number)) if number < _MAX_LABELS else str(number)

    @property
    def constants(self) -> list[Constant]:
        decoding = output_constants(self.decoding) if self.decoding else ()
        return [*input_constants(self.export), *decoding]

    @property
    def guesses(self) -> list[str]:
        own = [constant.guess for constant in self.constants if constant.guess]
        return [*dict.fromkeys([*own, *(self.decoding.guesses.values() if self.decoding else ())])]

    @property
    def input_quantization(self) -> tuple[float, int, int, int] | None:
        """The scale, zero point, lowest and highest value, if normalized pixels become integers."""
        spec = self.export.spec
        if "int" not in spec.dtype or spec.scaling.value == PIXELS:
            return None
        limits = np.iinfo(spec.dtype)
        return *(spec.input.tensor.quantization or (1.0, 0)), int(limits.min), int(limits.max)

    def render(self, language: Language, template: str, **more: object) -> str:
        export, spec, raw = self.export, self.export.spec, self.raw
        grids = find_grids(raw.coder.anchors) if raw and raw.coder else []
        constants, batch = self.constants, self.batch
        size = ("height", "width") if spec.sides else spec.size.value
        shape = [batch, 3, *size] if spec.layout == "NCHW" else [batch, *size, 3]
        labels = range(max((n for n in self.labels if n < _MAX_LABELS), default=-1) + 1)
        groups = self.decoding.groups if self.decoding else []
        assert export.runtime
        values = {
            "export": export,
            "spec": spec,
            "constants": constants,
            "has_background": any(constant.name == "BACKGROUND" for constant in constants),
            "pads": spec.resize.value != "stretch" and not spec.sides,
            "centres": spec.resize.value == "letterbox" and not spec.sides,
            "batch": batch,
            "min_side": MIN_SIDE,
            "shape": shape if spec.input.has_batch_axis else shape[1:],
            "quantization": self.input_quantization,
            "outputs": self.outputs,
            "batched": self.batched,
            "takes_columns": not all(_is_whole(piece) for group in groups for piece in group),
            "joins": any(len(group) > 1 for group in groups),
            "decoding": self.decoding,
            "raw": raw,
            "grids": grids,
            "anchors": raw.coder.anchors.tolist() if raw and raw.coder and not grids else [],
            "labels": [*map(self.label, labels)],
            "running": [*export.runtime.snippet(export.name, export.model)],
            "quote": language.quote,
            "type_of": lambda dtype: language.types[stored_as(dtype)],
            "language": language,
        }
        return _environment().get_template(f"{template}.j2").render(values | more)


def stored_as(dtype: str) -> str:
    """Return the type in which code takes a tensor. Only NumPy has 16-bit floats."""
    return "float32" if dtype == "float16" else dtype


def hints_for(export: Export, release: Release) -> Hints:
    declared = export.declared
    return Hints(
        anchors=export.anchors,
        box_scales=declared.box_scales,
        converter=declared.score_converter,
        background=declared.background,
        config=next(iter(release.pipelines.values()), None),
        from_pytorch=export.training.from_pytorch,
        class_names=release.class_names,
    )


def _numbers(values: float | Iterable[float]) -> str:
    """Return numbers with commas between them, as all the languages read them."""
    if isinstance(values, Iterable):
        return ", ".join(map(_numbers, values))
    return str(values) if isinstance(values, int) else repr(float(f"{values:.7g}"))


def _is_whole(piece: Columns) -> bool:
    return piece.start == 0 and piece.stop in (None, piece.width) and not piece.columns_first


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.capitalize() for word in others)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "numbers": _numbers,
        "camel": _camel_case,
        "bytes": lambda dtype: np.dtype(stored_as(dtype)).itemsize,
        "stored_as": stored_as,
    }
    environment.tests["whole"] = _is_whole
    return environment
