"""From a request to the targets that will be checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ssdgate.detection.types import Array
from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Artifact
from ssdgate.formats.labels import LabelMap, read_label_map
from ssdgate.formats.pipeline import Pipeline, read_pipeline
from ssdgate.images.files import UnreadableImageError, find_images, open_picture
from ssdgate.release.config import Config, read_anchors, read_configs
from ssdgate.release.contract import Contract, Training, work_out_contract
from ssdgate.release.defects import Defect
from ssdgate.release.discovery import discover
from ssdgate.release.families import find_families, nearest_family
from ssdgate.release.generated import Generated, open_generated
from ssdgate.release.settings import Declaration
from ssdgate.release.training import weigh_evidence
from ssdgate.release.truth import GroundTruth, read_truth
from ssdgate.request import Platform, Request, RuntimeCommand
from ssdgate.walk import real, shared_folder

T = TypeVar("T")

_SOURCE_FORMATS = ("saved_model", "frozen_graph")


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """One artifact on one runtime. It has no contract if it could not be read."""

    name: str
    short_name: str
    artifact: Artifact
    contract: Contract | None
    declared: Declaration
    anchors: Array | None  # as declared
    training: Training
    family: int  # 0 for the reference's network
    runtime: RuntimeCommand | None  # None: this Python
    defect: Defect | None

    @property
    def command(self) -> str | None:
        return self.runtime.command if self.runtime else None


@dataclass(frozen=True, kw_only=True)
class Release:
    request: Request
    targets: tuple[Target, ...]  # the best reference first
    supporting: dict[str, Artifact]
    excluded: dict[str, Artifact]
    pipelines: dict[str, Pipeline]
    label_maps: dict[str, LabelMap]
    empty_side_files: tuple[str, ...]
    mo_configs: dict[str, Path]
    images: dict[str, Path]  # none: use generated scenes
    generated: Generated | None
    platforms: tuple[Platform, ...]
    config: Config
    truth: GroundTruth | None
    baseline: "Release | None"

    def class_names(self, *counts: int) -> dict[int, str]:
        """Counting from 0, from the label map that best fits a model with so many classes."""
        maps = self.label_maps.values()
        fitting = [m for m in maps if max(m.by_class, default=0) + 1 in counts]
        usable = fitting or [m for m in maps if m.certain and not (m.is_list and counts)]
        return min(usable, key=lambda m: (not m.certain, m.is_list)).by_class if usable else {}


def open_release(request: Request) -> Release:
    images = find_images(request.locate(request.images)) if request.images else {}
    config = read_configs(request)
    # A baseline that is kept inside the release is no part of it.
    kept = real(request.locate(request.baseline)) if request.baseline else None
    given = [real(request.locate(path)) for path in request.paths]
    inside = kept if kept and any(folder in kept.parents for folder in given) else None
    contents = discover(
        request, lambda p: config.excludes(p) or inside in (real(p), *real(p).parents)
    )
    generated = open_generated(request, contents)
    models = generated.select(contents) if generated else contents.models
    if not models:
        raise UsageError(
            f"No model found in {', '.join(map(str, request.paths))}. Give the folder that holds "
            "your frozen graph, SavedModel, .tflite files or OpenVINO .xml and .bin files."
        )
    images = images or (generated.images if generated else {})
    if (
        request.annotations
        and not images
        and (beside := request.locate(request.annotations)).exists()
    ):
        images = find_images(beside if beside.is_dir() else beside.parent)
    if request.replay:
        _require_readable(request.locate(request.replay))
    families = find_families({name: models[name] for name in _reference_first(request, models)})
    places = [[models[name].path for name in family] for family in families]

    def side_files(files: dict[str, Path], read: Callable[[Path], T], family: int) -> dict[str, T]:
        own = {name: p for name, p in files.items() if nearest_family(p, places) == family}
        return _read_each(own, read)

    targets, label_maps = [], side_files(contents.label_maps, read_label_map, 0)
    pipelines = [side_files(contents.pipelines, read_pipeline, n) for n in range(len(families))]
    folder = shared_folder(models)
    for number, family in enumerate(families):
        detectors = {name: detector for name in family if (detector := models[name].detector)}
        training = weigh_evidence([*detectors.values()], [*pipelines[number].values()])
        for name in family:
            artifact, detector = models[name], detectors.get(name)
            declared = config.declarations.get(real(artifact.path), Declaration())
            target = Target(
                name=name,
                short_name=name.removeprefix(folder),
                artifact=artifact,
                contract=work_out_contract(detector, declared, training) if detector else None,
                declared=declared,
                anchors=read_anchors(Path(declared.anchors)) if declared.anchors else None,
                training=training,
                family=number,
                runtime=None,
                defect=generated.defect_of(artifact) if generated else None,
            )
            targets += _on_each_runtime(target, request.runtimes, config.runtimes)
            if detector and detector.metadata.labels and number == 0:
                label_maps[name] = detector.metadata.labels
    return Release(
        request=request,
        targets=tuple(targets),
        supporting={n: file for n, file in contents.supporting.items() if n not in models},
        excluded=contents.excluded,
        pipelines=pipelines[0],
        mo_configs=contents.mo_configs,
        label_maps=label_maps,
        empty_side_files=tuple(contents.empty),
        images=images,
        generated=generated,
        platforms=tuple(
            dict.fromkeys((*request.platforms, *map(Platform.parse, config.settings.targets)))
        ),
        config=config,
        truth=read_truth(request.locate(request.annotations), images)
        if request.annotations
        else None,
        baseline=_open_baseline(request, config) if request.baseline else None,
    )


def _require_readable(image: Path) -> None:
    try:
        open_picture(image)
    except UnreadableImageError as error:
        raise UsageError(f"--replay {error}. Give a PNG file that fuzzing saved.") from error


def _open_baseline(request: Request, config: Config) -> Release:
    assert request.baseline
    runtimes = request.runtimes or config.runtimes
    return open_release(Request(paths=(request.baseline,), runtimes=runtimes, base=request.base))


def _on_each_runtime(target: Target, *sources: tuple[RuntimeCommand, ...]) -> list[Target]:
    """The commands come from the first source that has any for its runtime."""
    detector = target.artifact.detector
    for source in sources:
        if own := dict.fromkeys(r for r in source if detector and r.name == detector.runtime):
            return [
                replace(target, runtime=r, short_name=f"{target.short_name} on {r.command}")
                for r in own
            ]
    return [target]


def _reference_first(request: Request, models: dict[str, Artifact]) -> list[str]:
    names = sorted(models, key=lambda name: _unfaithfulness(models[name]))
    if request.reference is None:
        return names
    wanted = real(request.locate(request.reference))
    chosen = [n for n in names if wanted in ((p := real(models[n].path)), p.parent)]
    if len(chosen) != 1:
        raise UsageError(f"--reference {request.reference}: that is not one model. Name its file.")
    return [*chosen, *(name for name in names if name not in chosen)]


def _unfaithfulness(artifact: Artifact) -> tuple[float, ...]:
    """TensorFlow's own graphs, then precision, then whatever drops the fewest detections."""
    detector = artifact.detector
    if detector is None:
        return (math.inf,)
    nms = detector.nms
    return (
        (*_SOURCE_FORMATS, artifact.format).index(artifact.format),
        detector.precision.rank,
        detector.outputs is None,
        # TFLite's built-in NMS is what a server graph becomes when it is forced through.
        detector.runtime == "tflite" and detector.nms_op is None and detector.outputs is not None,
        *((not nms.per_class, nms.score_threshold, -(nms.cap or math.inf)) if nms else ()),
    )


def _read_each(files: dict[str, Path], read: Callable[[Path], T]) -> dict[str, T]:
    contents = {}
    for name, path in files.items():
        try:
            contents[name] = read(path)
        except (OSError, ValueError) as error:
            raise UsageError(f"{name}: {error}. Restore the file that training used.") from error
    return contents
