"""Describes how a faulty export is made, and adds it to a healthy release."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from generators.faults.checkpoints import Weights
from generators.job import Job
from generators.model import Model
from generators.paths import ExportPath
from generators.release import Source, export, write_manifest
from generators.specs import Spec
from ssdgate.runtimes.converter import ConverterProcess


@dataclass(frozen=True, kw_only=True)
class Recipe:
    causes: tuple[str, ...] = ()
    path: ExportPath
    changes: tuple[Callable[[Job], Job], ...] = ()
    weights: Callable[[Model], Weights] | None = None  # of another checkpoint
    damage: Callable[[bytes], bytes] | None = None
    declared: dict[str, Any] = field(default_factory=dict)
    targets: tuple[str, ...] = ()
    side_files: dict[str, Callable[[Spec], str]] = field(default_factory=dict)


def plant(folder: Path, source: Source, recipe: Recipe, converter: ConverterProcess) -> None:
    job, path = source.job(folder), recipe.path
    if recipe.weights:
        job = replace(job, checkpoint=job.checkpoint.with_name("earlier.ckpt"))
        converter.call("checkpoint.save", recipe.weights(source.model), job.checkpoint)
    for change in recipe.changes:
        job = change(job)
    result = export(folder, path, job, converter, source.manifest.versions)
    if result.error is None and recipe.damage:
        (folder / path.file).write_bytes(recipe.damage((folder / path.file).read_bytes()))
    for name, text in recipe.side_files.items():
        (folder / name).write_text(text(source.model.spec))
    if result.error is None:
        _configure(folder / "ssdgate.toml", recipe)
    others = (other for other in source.manifest.exports if other.file != path.file)
    write_manifest(folder, source.manifest, exports=(*others, result), faults=recipe.causes)


def _configure(config: Path, recipe: Recipe) -> None:
    def lines(values: dict[str, Any]) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())

    text = config.read_text() if config.exists() else "schema = 1\n"
    if recipe.targets:
        text = lines({"targets": recipe.targets}) + text
    if recipe.declared:
        text += "\n[[artifact]]\n" + lines({"path": recipe.path.file, **recipe.declared})
    if recipe.targets or recipe.declared:
        config.write_text(text)
