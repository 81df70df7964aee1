"""Writes a synthetic release: one checkpoint, its exports, and all that goes with them."""

import hashlib
import importlib.util
import platform
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from generators.architectures import build_model
from generators.converter import TIME_LIMIT_SECONDS, ConversionError, Converter
from generators.goldens import make_examples, write_golden
from generators.job import Job
from generators.paths import ExportPath
from generators.side_files import write_side_files
from generators.specs import Spec
from ssdgate import __version__
from ssdgate.bundle import KNOWN_DEFECTS
from ssdgate.release.defects import find_defect, read_defects
from ssdgate.release.golden import MANIFEST_NAME, Export, Manifest


def missing_packages(path: ExportPath) -> list[str]:
    return [name for name in path.packages if importlib.util.find_spec(name) is None]


def write_release(
    folder: Path, spec: Spec, seed: int, paths: Sequence[ExportPath], converter: Converter
) -> None:
    model = build_model(spec, seed)
    examples = make_examples(model)
    folder.mkdir(exist_ok=True)
    write_golden(examples.golden, folder / "golden.json")

    checkpoint = folder / "checkpoint" / "model.ckpt"
    restored = converter.call("checkpoint.save", model.weights, checkpoint)
    packages = {name for path in paths if not missing_packages(path) for name in path.packages}
    versions = converter.call("versions.of", sorted({"numpy", "tensorflow", *packages}))
    images = [planted.scene.render(spec.size) for planted in examples.scenes.values()]
    exports = []
    for path in paths:
        with tempfile.TemporaryDirectory() as scratch:
            job = Job(
                model=replace(model, weights={}),
                checkpoint=checkpoint,
                images=images,
                output=Path(scratch, "out", path.file),
                scratch=Path(scratch),
            )
            exports.append(_export(path, job, converter, versions))
            if exports[-1].error is None:
                shutil.copytree(Path(scratch, "out"), folder, dirs_exist_ok=True)

    written = [path for path, export in zip(paths, exports, strict=True) if export.error is None]
    write_side_files(folder, spec, examples.scenes, written)
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    manifest = Manifest(
        model=spec.name,
        seed=seed,
        weights_sha256=restored,
        versions={"ssdgate": __version__, "python": platform.python_version(), **versions},
        exports=tuple(exports),
        files={file.relative_to(folder).as_posix(): _sha256(file) for file in files},
    )
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def _export(path: ExportPath, job: Job, converter: Converter, versions: dict[str, str]) -> Export:
    if missing := missing_packages(path):
        return Export(path.name, path.file, f"{missing[0]} is not installed.", attempted=False)
    defect = find_defect(read_defects(KNOWN_DEFECTS), path.name, versions)
    limit = (defect and defect.time_limit) or TIME_LIMIT_SECONDS
    job.output.parent.mkdir(parents=True)
    try:
        converter.call(path.exporter, job, limit=limit, **path.options)
    except ConversionError as error:
        return Export(path.name, path.file, str(error))
    return Export(path.name, path.file)


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
