"""Writes a synthetic release: a checkpoint, its exports, images, goldens and side files."""

import importlib.util
import platform
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from generators.architectures import build_model
from generators.goldens import make_examples, write_golden
from generators.job import Job
from generators.model import Array, Model
from generators.paths import ExportPath
from generators.side_files import write_side_files
from generators.specs import Spec
from ssdgate import __version__
from ssdgate.base.bundle import KNOWN_DEFECTS
from ssdgate.formats.identify import sha256_of
from ssdgate.release.defects import find_defect, read_defects
from ssdgate.release.golden import MANIFEST_NAME, Conversion, Manifest
from ssdgate.runtimes.converter import TIME_LIMIT_SECONDS, ConversionError, ConverterProcess

# Generous, since 8-bit kernels are several times slower than float ones on some runtimes.
_LATENCY_RATIO = 20.0
_CHECKPOINT = "checkpoint/model.ckpt"


def missing_packages(path: ExportPath) -> list[str]:
    return [name for name in path.packages if importlib.util.find_spec(name) is None]


@dataclass(frozen=True)
class Source:
    """The model and the calibration images from which a release's exports are made."""

    model: Model
    images: Sequence[Array]
    manifest: Manifest

    def job(self, folder: Path) -> Job:
        return Job(
            model=replace(self.model, weights={}),
            checkpoint=folder / _CHECKPOINT,
            images=self.images,
            output=folder,
            scratch=folder,
        )


def start_converter() -> ConverterProcess:
    return ConverterProcess("generators.exporters", preload="tensorflow")


def write_release(
    folder: Path, spec: Spec, seed: int, paths: Sequence[ExportPath], converter: ConverterProcess
) -> Source:
    model = build_model(spec, seed)
    examples = make_examples(model)
    folder.mkdir(exist_ok=True)
    write_golden(examples.golden, folder / "golden.json")

    restored = converter.call("checkpoint.save", model.weights, folder / _CHECKPOINT)
    packages = {name for path in paths if not missing_packages(path) for name in path.packages}
    versions = converter.call("versions.of", sorted({"numpy", "tensorflow", *packages}))
    manifest = Manifest(
        model=spec.name,
        seed=seed,
        weights_sha256=restored,
        versions={"ssdgate": __version__, "python": platform.python_version(), **versions},
        max_latency_ratio=_LATENCY_RATIO,
        exports=(),
        files={},
    )
    images = [planted.scene.render(spec.size) for planted in examples.scenes.values()]
    source = Source(model, images, manifest)
    exports = [export(folder, path, source.job(folder), converter, versions) for path in paths]
    written = [path for path, result in zip(paths, exports, strict=True) if result.error is None]
    write_side_files(folder, spec, examples.scenes, written)
    return replace(source, manifest=write_manifest(folder, manifest, exports=tuple(exports)))


def write_manifest(folder: Path, manifest: Manifest, **changes: Any) -> Manifest:
    found = (f for f in sorted(folder.rglob("*")) if f.is_file() and f.name != MANIFEST_NAME)
    files = {file.relative_to(folder).as_posix(): sha256_of(file) for file in found}
    manifest = msgspec.structs.replace(manifest, files=files, **changes)
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def export(
    folder: Path, path: ExportPath, job: Job, converter: ConverterProcess, versions: dict[str, str]
) -> Conversion:
    """Run one export path, and copy its files into `folder` only if it succeeds."""
    if missing := missing_packages(path):
        return Conversion(path.name, path.file, f"{missing[0]} is not installed.", attempted=False)
    defect = find_defect(read_defects(KNOWN_DEFECTS), path.name, versions)
    limit = (defect and defect.time_limit) or TIME_LIMIT_SECONDS
    with tempfile.TemporaryDirectory() as scratch:
        job = replace(job, output=Path(scratch, "out", path.file), scratch=Path(scratch))
        job.output.parent.mkdir(parents=True)
        try:
            converter.call(path.exporter, job, limit=limit, **path.options)
        except ConversionError as error:
            return Conversion(path.name, path.file, str(error))
        shutil.copytree(Path(scratch, "out"), folder, dirs_exist_ok=True)
    return Conversion(path.name, path.file)
