"""Finding the models and side files under the paths that the user gave."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Artifact, SupportingFileError
from ssdgate.formats.identify import identify, read_head
from ssdgate.formats.labels import is_label_map
from ssdgate.formats.pipeline import is_pipeline
from ssdgate.release.golden import is_golden
from ssdgate.request import Request


@dataclass
class Contents:
    # Keyed by the path as the user would write it.
    models: dict[str, Artifact] = field(default_factory=dict)
    supporting: dict[str, Artifact] = field(default_factory=dict)
    pipelines: dict[str, Path] = field(default_factory=dict)
    label_maps: dict[str, Path] = field(default_factory=dict)
    mo_configs: dict[str, Path] = field(default_factory=dict)
    goldens: dict[str, Path] = field(default_factory=dict)


def discover(request: Request) -> Contents:
    contents = Contents()
    roots = (*request.paths, *filter(None, [request.reference]))
    named = {request.locate(root).resolve() for root in roots}
    seen: set[Path] = set()
    companions: set[Path] = set()
    found = {}
    for root in roots:
        for name, path in _files(root, request):
            if path.resolve() in seen:
                continue
            seen.add(path.resolve())
            head = _head(path)
            if identified := identify(path, head):
                found[name] = identified[0]
                companions.update(identified[1])
            elif is_pipeline(head):
                contents.pipelines[name] = path
            elif is_label_map(head, path):
                contents.label_maps[name] = path
            elif _is_mo_config(head):
                contents.mo_configs[name] = path
            elif is_golden(head):
                contents.goldens[name] = path

    for name, artifact in found.items():
        if artifact.path in companions:
            continue
        supports = isinstance(artifact.problem, SupportingFileError)
        offered = artifact.path.resolve() in named
        (contents.supporting if supports and not offered else contents.models)[name] = artifact
    if not contents.models:
        contents.models, contents.supporting = contents.supporting, {}
    return contents


def _is_mo_config(head: bytes) -> bool:
    return re.match(rb"\W*\[\s*\{", head) is not None and b'"match_kind"' in head


def _files(root: Path, request: Request) -> Iterator[tuple[str, Path]]:
    located = request.locate(root)
    if not located.exists():
        raise UsageError(f"{root}: no such file or folder. Check the path.")
    for path in _walk(located) if located.is_dir() else [located]:
        if path.is_file() or not path.exists():  # a pipe or device would block; a dead link fails
            name = (root / path.relative_to(located)).as_posix()
            yield os.fsencode(name).decode(errors="replace"), path


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise _unreadable(Path(error.filename), error)

    visited: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=refuse):
        if (real := Path(parent).resolve()) in visited or ("pyvenv.cfg" in files and visited):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _head(path: Path) -> bytes:
    try:
        return read_head(path)
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{path}: cannot be read ({error.strerror}), and it might hold a model. "
        "Mend its link or permissions, or name the models instead of their folder."
    )
