"""From a request to the targets that will be checked."""

import math
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ssdgate.errors import UsageError
from ssdgate.formats.artifact import Artifact
from ssdgate.formats.labels import LabelMap, read_label_map
from ssdgate.formats.pipeline import Pipeline, read_pipeline
from ssdgate.images.files import find_images
from ssdgate.release.config import Declaration, read_configs
from ssdgate.release.contract import Contract, Training, work_out_contract
from ssdgate.release.defects import Defect
from ssdgate.release.discovery import discover
from ssdgate.release.generated import Generated, open_generated
from ssdgate.release.training import weigh_evidence
from ssdgate.request import Platform, Request, RuntimeCommand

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
    training: Training
    pipelines: dict[str, Pipeline]
    label_maps: dict[str, LabelMap]
    mo_configs: dict[str, Path]
    images: tuple[Path, ...]  # none: use generated scenes
    generated: Generated | None
    platforms: tuple[Platform, ...]
    ignored_commands: tuple[Path, ...]  # configs that name commands, but were not asked for


def open_release(request: Request) -> Release:
    images = find_images(request.locate(request.images)) if request.images else ()
    contents = discover(request)
    generated = open_generated(request, contents)
    models = generated.select(contents) if generated else contents.models
    if not models:
        raise UsageError(
            f"No model found in {', '.join(map(str, request.paths))}. Give the folder that holds "
            "your frozen graph, SavedModel, .tflite files or OpenVINO .xml and .bin files."
        )
    names = _reference_first(request, models)
    detectors = [detector for name in names if (detector := models[name].detector)]
    pipelines = _read_each(contents.pipelines, read_pipeline)
    training = weigh_evidence(detectors, [*pipelines.values()])
    config = read_configs(request)
    shared_folder = posixpath.commonprefix(names).rpartition("/")[0]

    def targets(name: str) -> Iterator[Target]:
        artifact, contract, runtimes = models[name], None, []
        declared = config.declarations.get(artifact.path.resolve(), Declaration())
        if detector := artifact.detector:
            contract = work_out_contract(detector, declared, training)
            runtimes = [r for r in request.runtimes if r.name == detector.runtime]
            runtimes = runtimes or [r for r in config.runtimes if r.name == detector.runtime]
        for runtime in dict.fromkeys(runtimes) or [None]:
            short_name = name.removeprefix(f"{shared_folder}/") if shared_folder else name
            yield Target(
                name=name,
                short_name=f"{short_name} on {runtime.command}" if runtime else short_name,
                artifact=artifact,
                contract=contract,
                declared=declared,
                runtime=runtime,
                defect=generated.defect_of(artifact) if generated else None,
            )

    return Release(
        request=request,
        targets=tuple(target for name in names for target in targets(name)),
        supporting={n: file for n, file in contents.supporting.items() if n not in models},
        training=training,
        pipelines=pipelines,
        mo_configs=contents.mo_configs,
        label_maps=_read_each(contents.label_maps, read_label_map),
        images=images or (generated.images if generated else ()),
        generated=generated,
        platforms=tuple(dict.fromkeys((*request.platforms, *config.platforms))),
        ignored_commands=config.ignored_commands,
    )


def _reference_first(request: Request, models: dict[str, Artifact]) -> list[str]:
    names = sorted(models, key=lambda name: _unfaithfulness(models[name]))
    if request.reference is None:
        return names
    wanted = request.locate(request.reference).resolve()
    chosen = [n for n in names if wanted in ((p := models[n].path.resolve()), p.parent)]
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
        except ValueError as error:
            raise UsageError(f"{name}: {error}. Restore the file that training used.") from error
    return contents
