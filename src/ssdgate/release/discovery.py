"""Finds the models and side files under the paths that the user gave."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Cause, SupportingFileError
from ssdgate.base.paths import files_under, real, shown
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.identify import dead_link, identify, read_head
from ssdgate.formats.mo_config import is_mo_config
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.archives import is_archive
from ssdgate.release.golden import is_golden
from ssdgate.release.other_kinds import is_alone_in, is_of_another_kind, labels_another_kind
from ssdgate.release.request import Task
from ssdgate.sidefiles.labels import is_label_map
from ssdgate.sidefiles.pipeline import is_pipeline
from ssdgate.sidefiles.text import decode
from ssdgate.sidefiles.ultralytics import is_unreadable


@dataclass
class Contents:
    # Keyed by the path as the user would write it.
    models: dict[str, ModelFile] = field(default_factory=dict)
    supporting: dict[str, ModelFile] = field(default_factory=dict)
    excluded: dict[str, ModelFile] = field(default_factory=dict)
    pipelines: dict[str, Path] = field(default_factory=dict)
    label_maps: dict[str, Path] = field(default_factory=dict)
    mo_configs: dict[str, Path] = field(default_factory=dict)
    goldens: dict[str, Path] = field(default_factory=dict)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)  # among the supporting files
    empty: list[str] = field(default_factory=list)  # empty files that are named like side files
    unreadable: dict[str, str] = field(default_factory=dict)  # with the reason
    packed: list[str] = field(default_factory=list)  # archives beside the models


def discover(task: Task, excludes: Callable[[Path], bool]) -> Contents:
    contents = Contents()
    roots = (*task.request.paths, *filter(None, [task.request.reference]))
    roots = tuple(_resolve_checkpoint(root, task) for root in roots)
    named = {real(task.locate(root)) for root in roots}
    files: dict[Path, tuple[str, Path]] = {}
    for name, path in (file for root in roots for file in _files(root, task)):
        if all(real(path) != real(archive) for archive, _ in task.mounts):
            files.setdefault(real(path), (name, path))
    companions: set[Path] = set()
    weights: set[Path] = set()  # the companions of runnable models, whose runtimes report damage
    found = {}
    for name, path in files.values():
        try:
            head = read_head(path) if path.exists() else None
            identified = dead_link(path) if head is None else identify(path, head)
        except OSError as error:
            contents.unreadable |= {} if excludes(path) else {name: str(error.strerror)}
            continue
        if identified:
            found[name] = identified[0]
            companions.update(identified[1])
            if not isinstance(identified[0].problem, SupportingFileError):
                weights.update(identified[1])
        elif head is not None and not excludes(path):
            _add_side_file(contents, name, path, head)
            if real(path) in named and path.suffix.lower() in (".7z", ".rar", ".zst"):
                contents.unreadable[name] = "only zip, tar and gzip archives are unpacked"

    for name, model in found.items():
        auxiliary = isinstance(model.problem, SupportingFileError)
        wanted = real(model.path) in named
        damaged = auxiliary and model.problem and model.problem.cause is Cause.CORRUPT_FILE
        if model.path in (weights if damaged else companions):
            continue
        if is_of_another_kind(model) and not excludes(model.path):
            wanted |= any(is_alone_in(task.locate(r), model, found.values()) for r in roots)
        if excludes(model.path) and not wanted:
            contents.excluded[name] = model
        elif damaged and not wanted:
            contents.unreadable[name] = str(model.problem).removeprefix("It is ")
        elif auxiliary and (checkpoint := model.file_format.checkpoint(model.path)):
            contents.supporting[name], contents.checkpoints[name] = model, checkpoint
        else:
            (contents.supporting if auxiliary and not wanted else contents.models)[name] = model
    if not contents.models:
        contents.models, contents.supporting = contents.supporting, {}
    if set_aside := [*filter(is_of_another_kind, contents.supporting.values())]:
        contents.label_maps = {
            name: path
            for name, path in contents.label_maps.items()
            if not labels_another_kind(path, set_aside, contents.models.values())
        }
    return contents


def _add_side_file(contents: Contents, name: str, path: Path, head: bytes) -> None:
    if is_archive(path):
        contents.packed.append(name)
    elif not head and re.search(r"label.*txt$|\.config$", path.name.lower()):
        contents.empty.append(name)
    elif is_unreadable(path):
        contents.unreadable[name] = "it is not valid YAML"
    elif is_pipeline(head):
        contents.pipelines[name] = path
    elif is_mo_config(decode(head)):
        contents.mo_configs[name] = path
    elif is_golden(head):
        contents.goldens[name] = path
    elif is_label_map(head, path):
        contents.label_maps[name] = path


def _resolve_checkpoint(root: Path, task: Task) -> Path:
    """Return the checkpoint's index file if `root` is its prefix or data file, or else `root`."""
    index = Path(re.sub(r"\.data-\d+-of-\d+$", "", str(root)) + ".index")
    is_part = ".data-" in root.name or not task.locate(root).exists()
    return index if is_part and task.locate(index).is_file() else root


def _files(root: Path, task: Task) -> Iterator[tuple[str, Path]]:
    located = task.locate(root)
    if not located.exists():
        raise UsageError(f"{root}: no such file or folder. Check the path.")
    return ((shown(root / path.relative_to(located)), path) for path in files_under(located))
