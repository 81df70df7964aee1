"""ssdgate.toml: what the application does. A declaration is checked, never corrected."""

import math
from pathlib import Path
from typing import Literal

import msgspec

from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Scaling, Triple
from ssdgate.formats.identify import format_of, read_head
from ssdgate.release import stored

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


class _Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    schema: int = 1
    artifact: tuple[Declaration, ...] = ()


def read_declarations(path: Path) -> dict[Path, Declaration]:
    """Declarations by the resolved path of their model."""
    fix = "Each [[artifact]] takes path, channels, mean and std."
    declarations = {}
    for declaration in stored.load(path, _Config, "toml", fix=fix).artifact:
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


def _per_channel(value: float | Triple | None, default: float) -> Triple:
    value = default if value is None else value
    return value if isinstance(value, tuple) else (value, value, value)
