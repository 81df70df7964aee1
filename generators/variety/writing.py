"""Writes the release that a plan describes, and confirms on bare runtimes that it is healthy."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from generators.goldens import Examples
from generators.job import Job
from generators.judging import Judge
from generators.model import Array, Model
from generators.paths import ExportPath
from generators.release import export, start_converter
from generators.side_files import write_labels_and_config
from generators.variety.exports import CLASSIFIER, EXPORTS
from generators.variety.models import examples_for, train
from generators.variety.strategies import Plan, Unrelated

ALONE, WITH_UNRELATED = "release", "with_stranger"
UNRELATED_PREFIX = "other_"
_UNRELATED_SCENES = 2


class UnhealthyError(Exception):
    """An export could not be made, or does not give the oracle's detections."""


class Writer:
    """Keeps the converters and the runtimes loaded from one release to the next."""

    def __init__(self) -> None:
        self._converter, self.judge = start_converter(), Judge()
        self._scratch = tempfile.TemporaryDirectory(prefix="ssdgate-")
        self._cache: dict[Unrelated, Path] = {}

    def write(self, plan: Plan, folder: Path) -> None:
        """Write the images and the release. An unrelated model goes into a second copy."""
        model = train(plan.training)
        examples, release = examples_for(plan.training, model), folder / ALONE
        images = _images(model, examples)
        (folder / "images").mkdir(parents=True)
        for name, pixels in zip(examples.scenes, images, strict=True):
            Image.fromarray(pixels).save(folder / name)

        job = self._job(model, images, release)
        for name in plan.exports:
            file = self._export(job, EXPORTS[name].path)
            if plan.sorted_by_name and EXPORTS[name].can_be_reordered:
                self._converter.call("reordering.sort_by_name", file)
            self._require_healthy(file, name, model, examples)
        if not plan.with_checkpoint:
            shutil.rmtree(job.checkpoint.parent)
        write_labels_and_config(release, model.spec)

        if plan.unrelated:
            shutil.copytree(release, folder / WITH_UNRELATED)
            unrelated = self._unrelated_folder(plan.unrelated, images)
            shutil.copytree(unrelated, folder / WITH_UNRELATED, dirs_exist_ok=True)

    def close(self) -> None:
        self._converter.close()
        self.judge.close()
        self._scratch.cleanup()

    def _unrelated_folder(self, unrelated: Unrelated, images: Sequence[Array]) -> Path:
        """Export an unrelated model and return its folder. `images` are for calibration."""
        if unrelated in self._cache:
            return self._cache[unrelated]
        model, folder = train(unrelated.training), Path(tempfile.mkdtemp(dir=self._scratch.name))
        path = EXPORTS[unrelated.export].path if unrelated.export else CLASSIFIER
        job = self._job(model, images, folder)
        file = self._export(job, replace(path, file=_prefixed(Path(path.file)).as_posix()))
        shutil.rmtree(job.checkpoint.parent)
        if unrelated.export:
            examples = examples_for(unrelated.training, model, _UNRELATED_SCENES)
            self._require_healthy(file, unrelated.export, model, examples)
        if unrelated.kind != "another training":  # the others recur, and need no calibration
            self._cache[unrelated] = folder
        return folder

    def _job(self, model: Model, images: Sequence[Array], folder: Path) -> Job:
        checkpoint = folder / "checkpoint" / "model.ckpt"
        self._converter.call("checkpoint.save", model.weights, checkpoint)
        return Job(
            model=replace(model, weights={}),
            checkpoint=checkpoint,
            images=images,
            output=folder,
            scratch=folder,
            with_variables=False,
        )

    def _export(self, job: Job, path: ExportPath) -> Path:
        if error := export(job.output, path, job, self._converter, {}).error:
            raise UnhealthyError(f"{path.name} was not exported. {error}")
        return job.output / path.file

    def _require_healthy(self, file: Path, name: str, model: Model, examples: Examples) -> None:
        tolerance, order = EXPORTS[name].tolerance, EXPORTS[name].order
        if problem := self.judge.disagreement(file, model.spec, examples, tolerance, order=order):
            raise UnhealthyError(f"{file.name} ({name}) differs from the oracle. {problem}")


def _images(model: Model, examples: Examples) -> list[Array]:
    return [planted.scene.render(model.spec.size) for planted in examples.scenes.values()]


def _prefixed(file: Path) -> Path:
    """Return another name in the same folder. A SavedModel is named by its own folder."""
    if file.name == "saved_model.pb":
        return _prefixed(file.parent) / file.name
    return file.with_name(UNRELATED_PREFIX + file.name)
