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
from generators.side_files import label_map, pipeline_config
from generators.variety.exports import CLASSIFIER, EXPORTS
from generators.variety.models import examples_for, train
from generators.variety.strategies import Plan, Stranger

ALONE, WITH_STRANGER = "release", "with_stranger"
STRANGER_PREFIX = "other_"
_STRANGER_SCENES = 2


class UnhealthyError(Exception):
    """An export could not be made, or does not give the oracle's detections."""


class Writer:
    """Keeps the converters and the runtimes loaded from one release to the next."""

    def __init__(self) -> None:
        self._converter, self.judge = start_converter(), Judge()
        self._scratch = tempfile.TemporaryDirectory(prefix="ssdgate-")
        self._strangers: dict[Stranger, Path] = {}

    def write(self, plan: Plan, folder: Path) -> None:
        """Write the images and the release. A stranger goes into a second copy of the release."""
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
        if model.spec.style != "torchvision":
            (release / "pipeline.config").write_text(pipeline_config(model.spec))
        (release / "label_map.pbtxt").write_text(label_map(model.spec.labels))

        if plan.stranger:
            shutil.copytree(release, folder / WITH_STRANGER)
            stranger = self._stranger(plan.stranger, images)
            shutil.copytree(stranger, folder / WITH_STRANGER, dirs_exist_ok=True)

    def close(self) -> None:
        self._converter.close()
        self.judge.close()
        self._scratch.cleanup()

    def _stranger(self, stranger: Stranger, images: Sequence[Array]) -> Path:
        """Return a folder with its files. One in 8 bits is calibrated on the release's images."""
        if stranger in self._strangers:
            return self._strangers[stranger]
        model, folder = train(stranger.training), Path(tempfile.mkdtemp(dir=self._scratch.name))
        path = EXPORTS[stranger.export].path if stranger.export else CLASSIFIER
        job = self._job(model, images, folder)
        file = self._export(job, replace(path, file=_beside(Path(path.file)).as_posix()))
        shutil.rmtree(job.checkpoint.parent)
        if stranger.export:
            examples = examples_for(stranger.training, model, _STRANGER_SCENES)
            self._require_healthy(file, stranger.export, model, examples)
        if stranger.kind != "another training":  # the others recur, and need no calibration
            self._strangers[stranger] = folder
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


def _beside(file: Path) -> Path:
    """Return another name in the same folder. A SavedModel is named by its own folder."""
    if file.name == "saved_model.pb":
        return _beside(file.parent) / file.name
    return file.with_name(STRANGER_PREFIX + file.name)
