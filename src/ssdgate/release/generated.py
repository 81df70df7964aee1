"""The extra content of a generated release: goldens, and a record of failed conversions."""

from dataclasses import dataclass, replace
from pathlib import Path

from ssdgate.base.environment import install
from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ModelError, SupportingFileError, cannot_run
from ssdgate.formats.identify import DAMAGED
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.defects import Defect, find_defect, read_defects
from ssdgate.release.discovery import Contents
from ssdgate.release.golden import Conversion, Golden, Manifest, read_golden, read_manifest
from ssdgate.release.request import Task

_ABSENT = replace(DAMAGED, format="absent")


@dataclass(frozen=True, kw_only=True)
class Generated:
    folder: Path
    shown_as: Path  # the folder, as the user would write it
    golden: Golden
    manifest: Manifest
    chosen: tuple[str, ...]  # the export paths to check; empty for all
    defects: tuple[Defect, ...]

    @property
    def images(self) -> dict[str, Path]:
        return {Path(case.image).name: self.folder / case.image for case in self.golden.cases}

    @property
    def max_latency_ratio(self) -> float | None:
        """The latency limit. `ssdgate toolchain` has none, because it tests only correctness."""
        return None if self.chosen else self.manifest.max_latency_ratio

    def select(self, contents: Contents) -> dict[str, ModelFile]:
        """Return the models to check, with a placeholder for each conversion that failed."""
        exported = {(self.shown_as / export.file).as_posix() for export in self.manifest.exports}
        models = {
            name: model
            for name, model in (contents.models | contents.supporting).items()
            if name in exported or not isinstance(model.problem, SupportingFileError)
        }
        for export in self.manifest.exports:
            name = (self.shown_as / export.file).as_posix()
            if self.chosen and export.path not in self.chosen:
                models.pop(name, None)
            elif name not in models and (export.error or self.chosen):
                path = self.folder / export.file
                models[name] = ModelFile(path=path, file_format=_ABSENT, problem=_error(export))
        return models

    def defect_of(self, model: ModelFile) -> Defect | None:
        for export in self.manifest.exports:
            if self.folder / export.file == model.path:
                return find_defect(self.defects, export.path, self.manifest.versions)
        return None


def open_generated(task: Task, contents: Contents) -> Generated | None:
    if len(contents.goldens) > 1:
        folders = " and ".join(str(Path(name).parent) for name in [*contents.goldens][:2])
        raise UsageError(f"{folders} are different generated releases. Check one at a time.")
    if not contents.goldens:
        if task.golden:
            folder = task.request.paths[0]
            raise UsageError(f"{folder} has no golden.json. Generate the release again.")
        return None
    ((name, own),) = contents.goldens.items()
    return Generated(
        folder=own.parent,
        shown_as=Path(name).parent,
        golden=read_golden(task.golden or own),
        manifest=read_manifest(own.parent),
        chosen=task.exports,
        defects=read_defects(task.known_defects) if task.known_defects else (),
    )


def _error(export: Conversion) -> ModelError:
    if not export.attempted:
        return cannot_run(f"It was not exported: {export.error}", fix=install("all"))
    fix = "Use another export path, or another version of the converter."
    return ModelError(export.error or "It was exported, but the file is gone.", fix=fix)
