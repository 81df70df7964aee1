"""The keys of ssdgate.toml. It is a stored format: add keys, never change or remove one."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from ssdgate.base.findings import Cause, Check
from ssdgate.base.scaling import Scaling, Triple
from ssdgate.base.tolerances import Band, Precision, Tolerance
from ssdgate.detection.types import ScoreActivation
from ssdgate.graph.io_spec import BoxUnits
from ssdgate.heads.registry import head_names
from ssdgate.images.picture import Resize
from ssdgate.release.request import Target
from ssdgate.runtimes.registry import RUNTIMES

Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Role = Literal["boxes", "classes", "scores", "count", "rows", "other"]
if TYPE_CHECKING:
    Format = str
    HeadName = str
    WrittenUnits = BoxUnits
else:
    Format = Literal[tuple(dict.fromkeys(name for runtime in RUNTIMES for name in runtime.formats))]
    HeadName = Literal[tuple(head_names())]
    WrittenUnits = Literal["normalized", "pixels", "shares"]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Declaration(_Table, frozen=True):
    """How the application uses one file. ssdgate checks this, and never corrects it."""

    path: str = ""
    head: HeadName | None = None
    channels: Literal["rgb", "bgr"] | None = None
    mean: float | Triple | None = None
    std: float | Triple | None = None
    resize: Resize | None = None
    size: tuple[int, int] | None = None
    dtype: str | None = None
    layout: Literal["NHWC", "NCHW"] | None = None
    outputs: tuple[Role, ...] | None = None
    box_order: Literal["yxyx", "xyxy"] | None = None
    box_units: WrittenUnits | None = None
    class_base: int | None = None
    reads_count: bool = True
    # For raw heads.
    anchors: str | None = None
    box_scales: tuple[Positive, Positive, Positive, Positive] | None = None
    score_converter: ScoreActivation | None = None
    background: bool | None = None

    max_latency_ms: Positive | None = None
    max_latency_ratio: Positive | None = None

    def __post_init__(self) -> None:
        if str(self.box_units) == "normalized":  # ssdgate and its JSON call this "shares"
            msgspec.structs.force_setattr(self, "box_units", "shares")
        scaling = self.scaling
        values = scaling.mean + scaling.std if scaling else ()
        if not all(map(math.isfinite, values)) or (scaling and 0 in scaling.std):
            raise ValueError("mean and std must be finite, and std must not be 0")

    @property
    def scaling(self) -> Scaling | None:
        if self.mean is None and self.std is None:
            return None
        return Scaling(_per_channel(self.mean, 0.0), _per_channel(self.std, 1.0))


class Limits(_Table, frozen=True):
    """Overrides the tolerances for one precision."""

    score_error: Fraction | None = None
    box_error: Fraction | None = None
    matched: Fraction | None = None
    disagreement: Fraction | None = None


class AccuracyLimits(_Table, frozen=True):
    min_map: Fraction | None = None
    float_share: Fraction | None = None
    quantized_share: Fraction | None = None
    baseline_share: Fraction = 0.97


class Waiver(_Table, frozen=True):
    reason: str
    artifact: str = "*"
    cause: Cause | None = None
    check: Check | None = None

    def __post_init__(self) -> None:
        if not self.reason.strip() or not (self.cause or self.check):
            raise ValueError("a waiver needs a reason, and a cause or a check")

    def __str__(self) -> str:
        what = " in ".join(filter(None, (self.cause, self.check)))
        return f"{what}{'' if self.artifact == '*' else f' of {self.artifact}'}: {self.reason}"


class Settings(_Table, frozen=True):
    schema: int = 1
    exclude: tuple[str, ...] = ()
    required_formats: tuple[Format, ...] = ()
    targets: tuple[str, ...] = ()
    max_latency_ms: Positive | None = None
    max_latency_ratio: Positive | None = None
    baseline_latency_ratio: Positive = 1.4
    app_seconds: Positive | None = None
    tolerances: dict[Precision, Limits] = {}
    accuracy: AccuracyLimits = AccuracyLimits()
    runtimes: dict[str, str | tuple[str, ...]] = {}
    artifact: tuple[Declaration, ...] = ()
    waiver: tuple[Waiver, ...] = ()

    def override(self, tolerance: Tolerance) -> Tolerance:
        """Apply the user's own limits. Such a limit has no inconclusive band."""
        given = self.tolerances.get(tolerance.precision, Limits())

        def band(limit: float | None, usual: Band) -> Band:
            return usual if limit is None else Band(limit, limit)

        return replace(
            tolerance,
            scores=band(given.score_error, tolerance.scores),
            boxes=band(given.box_error, tolerance.boxes),
            disagreement=band(given.disagreement, tolerance.disagreement),
            matched=tolerance.matched if given.matched is None else given.matched,
        )

    def __post_init__(self) -> None:
        for target in self.targets:
            Target.parse(target)


def _per_channel(value: float | Triple | None, default: float) -> Triple:
    value = default if value is None else value
    return value if isinstance(value, tuple) else (value, value, value)
