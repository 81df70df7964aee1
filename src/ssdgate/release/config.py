"""ssdgate.toml: what the application does. A declaration is checked, never corrected."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Scaling, Triple
from ssdgate.formats.identify import format_of, read_head
from ssdgate.release import stored
from ssdgate.request import Request, RuntimeCommand

CONFIG_NAME = "ssdgate.toml"


class Declaration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    path: str = ""
    channels: Literal["rgb", "bgr"] | None = None
    mean: float | Triple | None = None
    std: float | Triple | None = None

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


@dataclass(frozen=True)
class Config:
    declarations: dict[Path, Declaration]  # by the resolved path of their model
    runtimes: tuple[RuntimeCommand, ...] = ()
    ignored_commands: tuple[Path, ...] = ()


def read_configs(request: Request) -> Config:
    if request.config:
        path = request.locate(request.config)
        content = _load(path)
        return Config(_declarations(path, content), _runtimes(path, content))
    # Releases come from strangers, so a config that was merely found may not run anything.
    folders = (
        root if root.is_dir() else root.parent for root in map(request.locate, request.paths)
    )
    found = {path: _load(path) for folder in folders if (path := folder / CONFIG_NAME).is_file()}
    return Config(
        {
            model: d
            for path, content in found.items()
            for model, d in _declarations(path, content).items()
        },
        ignored_commands=tuple(path for path, content in found.items() if content.runtimes),
    )


def _load(path: Path) -> _Stored:
    fix = "It takes schema, [runtimes], and [[artifact]] entries with path, channels, mean and std."
    return stored.load(path, _Stored, "toml", fix=fix)


def _declarations(path: Path, content: _Stored) -> dict[Path, Declaration]:
    declarations = {}
    for declaration in content.artifact:
        model = (path.parent / declaration.path).resolve()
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


def _per_channel(value: float | Triple | None, default: float) -> Triple:
    value = default if value is None else value
    return value if isinstance(value, tuple) else (value, value, value)
