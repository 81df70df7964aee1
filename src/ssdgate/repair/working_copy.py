"""The working copy of a release. Reports show its files under --out before they are moved there."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under, normalized, real, shown
from ssdgate.formats.identify import format_of, read_head
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.release import Release
from ssdgate.release.request import Task
from ssdgate.repair.destination import Destination
from ssdgate.sidefiles.ultralytics import FILE_NAME, export_info

_NOT_COPIED = ("images", "annotations", "baseline", "config", "replay", "save_images", "detections")


def metadata_beside(model: Path) -> list[Path]:
    """Return the metadata.yaml that describes a model, if there is one."""
    return [model.with_name(FILE_NAME)] if export_info(model) else []


@dataclass
class WorkingCopy:
    given: Release  # the user's original
    out: Path  # as the user wrote it
    destination: Destination
    scratch: Path
    roots: list[Path] = field(default_factory=list)  # the paths to check, as reports show them
    reference: Path | None = None
    originals: dict[Path, Path] = field(default_factory=dict)  # of each copied file
    calibration_images: tuple[str, ...] = ()
    is_a_copy: bool = True  # False for `export`, which starts with an empty folder
    # Proxy references, which are left out of the output. Maps a displayed path to its real folder.
    proxy_folders: dict[Path, Path] = field(default_factory=dict)
    # Maps each new file to the file in whose place it is checked.
    replaced: dict[Path, Path] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.scratch / "release"

    @property
    def task(self) -> Task:
        given = self.given.request
        places = (*self.proxy_folders.items(), (self.out, self.folder))
        inputs: dict[str, Any] = {
            name: self.outside(path) for name in _NOT_COPIED if (path := getattr(given, name))
        }
        # Warnings become failures only in the final report, so that none causes a rollback.
        request = replace(
            given, paths=tuple(self.roots), reference=self.reference, strict=False, **inputs
        )
        return Task(
            request,
            scratch=self.scratch,
            mounts=(*(((given.base / n).absolute(), p) for n, p in places), *self.given.mounts),
            original_roots=tuple(map(self.given.locate, given.paths)),
            configs=tuple(self.given.config.files),
            declarations_only=not self.is_a_copy,
            originals=tuple(self.originals.items()),
            calibration_images=self.calibration_images,
        )

    def outside(self, path: Path) -> Path:
        """Return a user's path so that it does not seem to lie in `out`, as ../x does in `.`."""
        located = (self.given.request.base / path).absolute()
        inside = located.is_relative_to((self.given.request.base / self.out).absolute())
        return normalized(located) if inside else path

    def name_of(self, file: Path) -> str:
        return shown(self.out / file.relative_to(self.folder))

    def holds(self, file: Path) -> bool:
        return file.is_relative_to(self.folder)

    def copy_the_release(self) -> None:
        request, release = self.given.request, self.given
        models = [*(e.model for e in release.exports), *release.supporting.values()]
        places = [normalized(request.base / path) for path in request.paths]
        located = [*map(release.locate, request.paths)]
        folders = (p if at.is_dir() else p.parent for p, at in zip(places, located, strict=True))
        top = Path(os.path.commonpath([*folders]))
        packed = {real(archive) for archive, _ in release.mounts}
        for place, root in zip(places, located, strict=True):
            if root.is_dir():
                home, target, files = root, place.relative_to(top), [*files_under(root)]
            else:
                named = (m for m in models if root in (m.path, m.path.with_suffix("")))
                root = next((model.path for model in named), root)
                home, target = root.parent, place.parent.relative_to(top)
                files = [
                    root,
                    *(f for m in models if m.path == root for f in m.file_format.companions(root)),
                    *metadata_beside(root),
                ]
            for file in (f for f in files if f.is_file() and real(f) not in packed):
                self._copy(file, self.folder / target / file.relative_to(home))
            self.roots.append(self.out / target / ("" if root.is_dir() else root.name))
        if request.reference:
            self.reference = self._copy_of(release.locate(request.reference))
            self.reference = self.reference or self.outside(request.reference)

    def add(self, file: Path, *, instead_of: Path | None = None) -> None:
        """Add a file to those that are checked."""
        if instead_of:
            self.drop(instead_of)
            self.replaced[file] = instead_of
            if self.reference == self.out / instead_of.relative_to(self.folder):
                self.reference = None
        self.roots.append(self.out / file.relative_to(self.folder))

    def drop(self, file: Path) -> None:
        self.roots = [
            root for root in self.roots if root != self.out / file.relative_to(self.folder)
        ]

    def restore(self, model: ModelFile) -> None:
        """Put a changed model back as the user gave it."""
        original = self.originals[model.path]
        self.remove([model.path, *model.file_format.companions(model.path)])
        for file in (original, *model.file_format.companions(original), *metadata_beside(original)):
            place = model.path.parent / file.relative_to(original.parent)
            self._copy(file, model.path if file == original else place)

    def remove_new_model(self, model: ModelFile) -> Path | None:
        """Remove a new model. If it replaced another file, restore that and return it."""
        self.remove([model.path, *model.file_format.companions(model.path)])
        self.drop(model.path)
        if earlier := self.replaced.pop(model.path, None):
            self._copy(self.originals[earlier], earlier)
            self.add(earlier)
        return earlier

    def remove(self, files: Sequence[Path]) -> None:
        """Delete the files of one model, except those that another model needs too."""
        for file in {*files} - self.needed_by_others(files):
            file.unlink(missing_ok=True)

    def needed_by_others(self, own: Sequence[Path]) -> set[Path]:
        """Return the files of every model in the copy, except the one whose files are `own`."""
        needed = set()
        for path in (file for file in files_under(self.folder) if file not in own):
            if file_format := format_of(path, read_head(path)):
                needed |= {path, *file_format.companions(path)}
        return needed

    def set_proxy_reference(self, file: Path, title: str) -> None:
        """Make `file` the reference. It lies in a folder of its own, which reports call `title`."""
        self.proxy_folders[self.out / f"({title})"] = file.parent
        self.roots += filter(None, [self.reference])
        self.reference = self.out / f"({title})" / file.name

    def publish(self) -> None:
        self.destination.publish(self.folder)

    def _copy(self, file: Path, target: Path) -> None:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            if file.stat().st_mode & 0o100:  # a script must stay executable
                target.chmod((mode := target.stat().st_mode) | (mode & 0o444) >> 2)
        except OSError as error:
            raise UsageError(
                f"{file} cannot be copied ({error.strerror}). Name only the files that are needed."
            ) from error
        self.originals[target] = file

    def _copy_of(self, path: Path) -> Path | None:
        """Return the name of the copy of a file, a SavedModel folder or a checkpoint prefix."""
        for copied, original in self.originals.items():
            name = self.out / copied.relative_to(self.folder)
            if real(path) in (real(original), real(original).with_suffix("")):
                return name
            if real(path) == real(original).parent:
                return name.parent
        return None
