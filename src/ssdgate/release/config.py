"""Finds each ssdgate.toml that applies, and resolves the paths in it."""

import contextlib
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under, real, shown
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.detection.types import Array
from ssdgate.formats.identify import format_of, read_head
from ssdgate.release import stored
from ssdgate.release.request import Task
from ssdgate.release.settings import Declaration, Settings, Waiver
from ssdgate.runtimes.command import RuntimeCommand


@dataclass(frozen=True)
class Config:
    files: dict[Path, Settings]
    settings: Settings  # merged from all the files
    declarations: dict[Path, Declaration]  # by the resolved path of their model
    runtimes: tuple[RuntimeCommand, ...]
    ignored_commands: tuple[Path, ...]  # configs with [runtimes] that --config did not name
    originals: dict[Path, Path] = field(default_factory=dict)

    def declared(self, model: Path) -> Declaration:
        return self.declarations.get(real(self.originals.get(model, model)), Declaration())

    def excludes(self, path: Path) -> bool:
        patterns = ((file, p) for file, settings in self.files.items() for p in settings.exclude)
        path = self.originals.get(path, path)
        return any(_matches(path, file.parent, pattern) for file, pattern in patterns)

    def waivers_of(self, path: Path | None) -> Iterator[Waiver]:
        """Yield the waivers for a file, or with None those that apply to the whole release."""
        path = path and self.originals.get(path, path)
        for file, settings in self.files.items():
            for waiver in settings.waiver:
                pattern = waiver.artifact
                if pattern == "*" or (path and _matches(path, file.parent, pattern)):
                    yield waiver


def read_configs(task: Task) -> Config:
    if task.request.config:
        paths = [task.locate(task.request.config)]
    elif task.configs is not None:
        paths = [*task.configs]
    else:
        roots = [*map(task.locate, task.request.paths)]
        for _, content in task.mounts:  # most archives hold one folder
            roots += [*content.glob("*/")] if content in roots else []
        beside = ((root if root.is_dir() else root.parent) / CONFIG_NAME for root in roots)
        paths = [*dict.fromkeys(path for path in beside if path.is_file())]
    fix = "See the page on configuration."
    files = {path: stored.load(path, Settings, "toml", fix=fix) for path in paths}
    if task.declarations_only:
        files = {path: Settings(artifact=settings.artifact) for path, settings in files.items()}
    # A release may be untrusted, so only a config that the user named may run commands.
    trusted = files if task.request.config else {}
    return Config(
        files=files,
        settings=_merged(files),
        declarations={m: d for p, s in files.items() for m, d in _declarations(p, s).items()},
        runtimes=tuple(r for path, settings in trusted.items() for r in _runtimes(path, settings)),
        ignored_commands=tuple(p for p, s in files.items() if s.runtimes and p not in trusted),
        originals=dict(task.originals),
    )


def read_anchors(path: Path) -> Array:
    try:
        anchors = np.array(np.load(path, mmap_mode="r", allow_pickle=False), np.float64)
        if anchors.shape[-1:] != (4,) or not np.isfinite(anchors).all():
            raise ValueError(f"its shape is {anchors.shape}, or a value is not finite")
    except Exception as error:  # on a damaged header, NumPy raises errors of every type
        raise UsageError(
            f"{path}: {error}. Save the anchors with numpy.save, as rows of y, x, height, width."
        ) from error
    return anchors.reshape(-1, 4)


def _merged(files: dict[Path, Settings]) -> Settings:
    merged = default = Settings()
    for path, settings in files.items():
        for key, value in msgspec.structs.asdict(settings).items():
            earlier = getattr(merged, key)
            if isinstance(value, tuple):
                merged = replace(merged, **{key: earlier + value})
            elif value != getattr(default, key) and key != "runtimes":
                if earlier not in (value, getattr(default, key)):
                    message = f"{path}: another config sets {key} too. Choose one with --config."
                    raise UsageError(message)
                merged = replace(merged, **{key: value})
    return merged


def _declarations(path: Path, settings: Settings) -> dict[Path, Declaration]:
    """Return each model's declaration. An entry for one file overrides those with wildcards."""
    declarations: dict[Path, Declaration] = {}
    named = set()
    for entry in sorted(settings.artifact, key=lambda entry: not _has_wildcards(path, entry)):
        exact = not _has_wildcards(path, entry)
        # A declaration that applied to nothing would leave the real mistake unchecked.
        if not (models := _declared_models(path, entry, exact)):
            raise UsageError(
                f"{path}: there is no model at path = {entry.path!r}. "
                f"Give each [[artifact]] the path of its model, relative to {path.name}."
            )
        anchors = entry.anchors and str(locate(path.parent, entry.anchors))
        keys = _non_defaults(replace(entry, anchors=anchors))
        for model in models:
            earlier = _non_defaults(declarations.get(model, Declaration()))
            clashes = [k for k in keys if k != "path" and earlier.get(k, keys[k]) != keys[k]]
            if model in named or (clashes and not exact):
                raise UsageError(f"{path}: {entry.path!r} is declared twice. Keep one entry.")
            named |= {model} if exact else set()
            declarations[model] = Declaration(**earlier | keys)
    return declarations


def _has_wildcards(config: Path, entry: Declaration) -> bool:
    return bool({*"*?["} & {*entry.path}) and not locate(config.parent, entry.path).exists()


def _declared_models(config: Path, entry: Declaration, exact: bool) -> list[Path]:
    if exact:
        model = real(locate(config.parent, entry.path))
        model = model / "saved_model.pb" if model.is_dir() else model
        return [model] if model.is_file() and format_of(model, read_head(model)) else []
    parts = _as_path(entry.path).parts
    fixed = [*takewhile(lambda part: not {*"*?["} & {*part}, parts)]
    root, pattern = config.parent.joinpath(*fixed), "/".join(parts[len(fixed) :])
    files = (f for f in files_under(root) if f.is_file() and _matches(f, root, pattern))
    return [real(file) for file in files if format_of(file, read_head(file))]


def _non_defaults(declaration: Declaration) -> dict[str, Any]:
    default = msgspec.structs.asdict(Declaration())
    return {k: v for k, v in msgspec.structs.asdict(declaration).items() if v != default[k]}


def _runtimes(path: Path, settings: Settings) -> tuple[RuntimeCommand, ...]:
    try:
        return tuple(
            RuntimeCommand(name, command, path.parent)
            for name, given in settings.runtimes.items()
            for command in ([given] if isinstance(given, str) else given)
        )
    except ValueError as error:
        raise UsageError(f"{path}: under [runtimes], {error}.") from error


def _matches(path: Path, folder: Path, pattern: str) -> bool:
    """Return whether the pattern matches the file itself or a folder that holds it."""
    path, folder, written = real(path.parent) / path.name, real(folder), _as_path(pattern)
    named = real(locate(folder, pattern))
    return any(
        part == named
        or (
            folder in part.parents
            and fnmatchcase(_spelling(part.relative_to(folder)), _spelling(written))
        )
        for part in (path, *path.parents)
    )


def locate(folder: Path, written: str) -> Path:
    """Return the file that a path in a config names, on whichever system the config was written.

    A backslash separates folders, unless a file has it in its name. Accents may be composed in the
    config and decomposed on disk, or the reverse.
    """
    literal, portable = Path(written.replace("\0", "")), _as_path(written)
    for path in (literal, portable):
        found = reduce(_child, path.parts, folder)
        if os.path.exists(found):  # noqa: PTH110 - Path.exists raises for a name that is too long
            return found
    return folder / portable


def _child(folder: Path, name: str) -> Path:
    """Return the folder's entry of that name, or else its only entry that is spelled the same."""
    with contextlib.suppress(OSError):
        if not (folder / name).exists():
            wanted = _spelling(Path(name))
            alike = [entry for entry in folder.iterdir() if _spelling(Path(entry.name)) == wanted]
            if len(alike) == 1:
                return alike[0]
    return folder / name


def _spelling(path: Path) -> str:
    return unicodedata.normalize("NFC", shown(path))


def _as_path(written: str) -> Path:
    """Parse a path with either kind of slash, since a config from Windows may be used on Linux."""
    return Path(written.replace("\\", "/").replace("\0", ""))
