"""ssdgate.toml: what the application does. A declaration is checked, never corrected."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from ssdgate.detection.types import Array
from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Converter, Scaling, Triple
from ssdgate.formats.identify import format_of, read_head
from ssdgate.images.picture import Resize
from ssdgate.release import stored
from ssdgate.request import Platform, Request, RuntimeCommand
from ssdgate.walk import real

CONFIG_NAME = "ssdgate.toml"

Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]


class Declaration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    path: str = ""
    channels: Literal["rgb", "bgr"] | None = None
    mean: float | Triple | None = None
    std: float | Triple | None = None
    resize: Resize | None = None
    outputs: tuple[Literal["boxes", "classes", "scores", "count", "rows", "other"], ...] | None = (
        None
    )
    box_order: Literal["yxyx", "xyxy"] | None = None
    class_base: int | None = None
    reads_count: bool = True
    # For raw heads.
    anchors: str | None = None
    box_scales: tuple[Positive, Positive, Positive, Positive] | None = None
    score_converter: Converter | None = None
    background: bool | None = None

    def __post_init__(self) -> None:
        scaling = self.scaling
        if scaling and not (
            all(map(math.isfinite, scaling.mean + scaling.std)) and all(scaling.std)
        ):
            raise ValueError("mean and std must be finite, and std must not be 0")

    @property
    def scaling(self) -> Scaling | None:
        if self.mean is None and self.std is None:
            return None
        return Scaling(_per_channel(self.mean, 0.0), _per_channel(self.std, 1.0))


class _Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    schema: int = 1
    artifact: tuple[Declaration, ...] = ()
    runtimes: dict[str, str | tuple[str, ...]] = {}
    targets: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for target in self.targets:
            Platform.parse(target)


@dataclass(frozen=True)
class Config:
    declarations: dict[Path, Declaration]  # by the resolved path of their model
    runtimes: tuple[RuntimeCommand, ...] = ()
    ignored_commands: tuple[Path, ...] = ()
    platforms: tuple[Platform, ...] = ()
    exclusions: tuple[tuple[Path, str], ...] = ()  # a folder, and a pattern within it

    def excludes(self, path: Path) -> bool:
        path = real(path.parent) / path.name
        return any(
            fnmatchcase(part.relative_to(folder).as_posix(), pattern)
            for folder, pattern in self.exclusions
            for part in (path, *path.parents)
            if folder in part.parents
        )


def read_configs(request: Request) -> Config:
    if request.config:
        paths = [request.locate(request.config)]
    else:
        roots = map(request.locate, request.paths)
        beside = ((root if root.is_dir() else root.parent) / CONFIG_NAME for root in roots)
        paths = [path for path in beside if path.is_file()]
    found = {path: _load(path) for path in paths}
    # Releases come from strangers, so a config that was merely found may not run anything.
    trusted = found if request.config else {}
    return Config(
        declarations={
            model: declaration
            for path, content in found.items()
            for model, declaration in _declarations(path, content).items()
        },
        runtimes=tuple(r for path, content in trusted.items() for r in _runtimes(path, content)),
        ignored_commands=tuple(p for p, c in found.items() if c.runtimes and p not in trusted),
        platforms=tuple(Platform.parse(t) for content in found.values() for t in content.targets),
        exclusions=tuple(
            (real(path.parent), _as_path(pattern).as_posix())
            for path, content in found.items()
            for pattern in content.exclude
        ),
    )


def _load(path: Path) -> _Stored:
    fix = "It takes schema, [runtimes], and [[artifact]] entries with path, channels, mean and std."
    return stored.load(path, _Stored, "toml", fix=fix)


def _declarations(path: Path, content: _Stored) -> dict[Path, Declaration]:
    declarations = {}
    for declaration in content.artifact:
        model = real(path.parent / _as_path(declaration.path))
        if model.is_dir():
            model /= "saved_model.pb"
        # A declaration that applied to nothing would leave the real mistake unchecked.
        if not model.is_file() or format_of(model, read_head(model)) is None:
            raise UsageError(
                f"{path}: there is no model at path = {declaration.path!r}. "
                f"Give each [[artifact]] the path of its model, relative to {path.name}."
            )
        if model in declarations:
            raise UsageError(f"{path}: {declaration.path!r} is declared twice. Keep one entry.")
        if declaration.anchors:
            anchors = str(path.parent / _as_path(declaration.anchors))
            declaration = msgspec.structs.replace(declaration, anchors=anchors)
        declarations[model] = declaration
    return declarations


def _runtimes(path: Path, content: _Stored) -> tuple[RuntimeCommand, ...]:
    try:
        return tuple(
            RuntimeCommand(name, command, path.parent)
            for name, given in content.runtimes.items()
            for command in ([given] if isinstance(given, str) else given)
        )
    except ValueError as error:
        raise UsageError(f"{path}: under [runtimes], {error}.") from error


def _as_path(written: str) -> Path:
    """A config written on Windows is used in CI on Linux."""
    return Path(written.replace("\\", "/").replace("\0", ""))


def read_anchors(path: Path) -> Array:
    try:
        anchors = np.array(np.load(path, mmap_mode="r", allow_pickle=False), np.float64)
        if anchors.shape[-1:] != (4,) or not np.isfinite(anchors).all():
            raise ValueError(f"it holds {anchors.shape}")
    except Exception as error:  # NumPy meets a damaged header with errors of every type
        raise UsageError(
            f"{path}: {error}. Save the anchors with numpy.save, as rows of y, x, height, width."
        ) from error
    return anchors.reshape(-1, 4)


def _per_channel(value: float | Triple | None, default: float) -> Triple:
    value = default if value is None else value
    return value if isinstance(value, tuple) else (value, value, value)
