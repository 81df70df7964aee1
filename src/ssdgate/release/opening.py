"""Opens the release that a request describes."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import ModelError
from ssdgate.base.paths import common_folder, real
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.formats.model_file import ModelFile
from ssdgate.graph.io_spec import IOSpec
from ssdgate.heads.registry import recognise_head
from ssdgate.release.archives import with_archives_unpacked
from ssdgate.release.baseline_pairs import predecessors
from ssdgate.release.config import Config, read_anchors, read_configs
from ssdgate.release.discovery import Contents, discover
from ssdgate.release.families import find_families, find_networks
from ssdgate.release.generated import open_generated
from ssdgate.release.ground_truth import read_truth
from ssdgate.release.images import images_of
from ssdgate.release.ranking import chosen_checkpoints, reference_first
from ssdgate.release.release import Export, Release
from ssdgate.release.request import Request, Target, Task
from ssdgate.release.side_files import SideFiles, assign_side_files
from ssdgate.release.spec import infer_spec
from ssdgate.release.training import infer_training
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.registry import runtimes_for


def open_release(given: Request | Task) -> Release:
    task = with_archives_unpacked(Task.of(given))
    config = read_configs(task)
    contents = discover(task, _exclusions(task, config))
    generated = open_generated(task, contents)
    models = generated.select(contents) if generated else contents.models
    models = {n: _as_declared(n, m, config.declared(m.path).head) for n, m in models.items()}
    if not models:
        raise _no_model(task.request, contents)
    images = images_of(task, generated)
    chosen = chosen_checkpoints(task, contents.checkpoints)
    if chosen:
        task = replace(task, request=replace(task.request, reference=None))
        contents.checkpoints = chosen
    request = task.request
    ranked = {name: models[name] for name in reference_first(task, models)}
    described = {path.parent for path in (contents.pipelines | contents.label_maps).values()}
    if request.reference or chosen or generated:  # these imply that all files share one training
        families = find_networks(ranked)
    else:
        families = find_families(ranked, [*map(task.locate, request.paths)], described)
    side_files = assign_side_files(
        contents, [[models[name] for name in family] for family in families]
    )
    exports, folder = [], common_folder(models)
    for number, (family, own) in enumerate(zip(families, side_files, strict=True)):
        same_network = [models[name] for name in family]
        declarations = [config.declared(model.path) for model in same_network]
        scalings = [declared.scaling for declared in declarations]
        training = infer_training(same_network, [*own.pipelines.values()], scalings)
        for name, model, declared in zip(family, same_network, declarations, strict=True):
            detector = model.detector
            export = Export(
                name=name,
                short_name=name.removeprefix(folder),
                model=model,
                spec=infer_spec(detector, declared, training) if detector else IOSpec.of_type(),
                declared=declared,
                anchors=read_anchors(Path(declared.anchors)) if declared.anchors else None,
                training=training,
                family=number,
                runtime=next(iter(runtimes_for(model.format)), None) if detector else None,
                python=None,
                defect=generated.defect_of(model) if generated else None,
            )
            exports += _on_each_runtime(export, request.runtimes, config.runtimes)
            if detector and (labels := detector.metadata.labels or detector.head.labels):
                own.label_maps[name] = labels
    targets = (*request.targets, *map(Target.parse, config.settings.targets))
    annotations = request.annotations and task.locate(request.annotations)
    release = Release(
        request=request,
        mounts=task.mounts,
        scratch=task.scratch,
        exports=tuple(exports),
        supporting={n: file for n, file in contents.supporting.items() if n not in models},
        excluded=contents.excluded,
        pipelines=side_files[0].pipelines,
        label_maps=side_files[0].label_maps,
        checkpoints=side_files[0].checkpoints,
        mo_configs=contents.mo_configs,
        empty_side_files=tuple(contents.empty),
        unreadable=contents.unreadable,
        packed=tuple(contents.packed),
        images={name: path for name, path in images.items() if name not in task.calibration_images},
        generated=generated,
        targets=tuple(dict.fromkeys(targets)),
        config=config,
        truth=read_truth(annotations, images, task.calibration_images) if annotations else None,
        baseline=_open_baseline(task, config) if request.baseline else None,
    )
    if release.truth and (spellings := release.truth.misspelt(release.class_names())):
        raise UsageError(
            "{}: [label-map] It has the category {!r}, and the label map has {!r}, so those "
            "objects would be left out. Use one spelling.".format(request.annotations, *spellings)
        )
    # With a reference that the user named, a model of another network is a mistake.
    apart = len(families) > 1 and not request.reference
    return replace(release, groups=_split(release, side_files)) if apart else release


def _split(whole: Release, side_files: Sequence[SideFiles]) -> tuple[Release, ...]:
    """Return one release for each family of models."""
    return tuple(
        replace(
            whole,
            exports=tuple(replace(e, family=0) for e in whole.exports if e.family == number),
            others=tuple(export for export in whole.exports if export.family != number),
            group=number,
            supporting={} if number else whole.supporting,
            excluded={} if number else whole.excluded,
            baseline=_baseline_of(whole, number),
            **vars(own),
        )
        for number, own in enumerate(side_files)
    )


def _baseline_of(whole: Release, family: int) -> Release | None:
    """Return the exports that a family replaces. The first also gets those that none replaces."""
    if (baseline := whole.baseline) is None:
        return None
    replaced_by = {old: new.family for new, old in predecessors(whole).items()}
    own = tuple(old for old in baseline.exports if replaced_by.get(old, 0) == family)
    if not own:
        return None
    nearest = min(own, key=lambda old: old not in replaced_by)
    return replace(baseline.parts[nearest.family], exports=own, groups=())


def _no_model(request: Request, contents: Contents) -> UsageError:
    for name, why in contents.unreadable.items():
        return UsageError(f"{name} cannot be read: {why}. No other model was found.")
    return UsageError(
        f"No model found in {', '.join(map(str, request.paths))}. Give the folder that holds "
        "your frozen graph, SavedModel, .tflite or .onnx files, or OpenVINO .xml and .bin files."
    )


def _exclusions(task: Task, config: Config) -> Callable[[Path], bool]:
    """Return a test for excluded paths, which include a baseline kept inside the release."""
    request = task.request
    kept = real(request.base / request.baseline) if request.baseline else None
    roots = task.original_roots or map(task.locate, request.paths)
    if kept and any(real(root) in kept.parents for root in roots):
        return lambda path: (
            config.excludes(path) or real(config.originals.get(path, path)).is_relative_to(kept)
        )
    return config.excludes


def _open_baseline(task: Task, config: Config) -> Release:
    request = task.request
    assert request.baseline
    runtimes = request.runtimes or config.runtimes
    baseline = Request(paths=(request.baseline,), runtimes=runtimes, base=request.base)
    return open_release(Task(baseline, scratch=task.scratch))


def _on_each_runtime(export: Export, *sources: tuple[RuntimeCommand, ...]) -> list[Export]:
    """Return the export once for each command, from the first source that names any for it."""
    able = {runtime.name: runtime for runtime in runtimes_for(export.model.format)}
    for source in sources if export.runtime else ():
        if own := dict.fromkeys(python for python in source if python.name in able):
            return [
                replace(
                    export,
                    runtime=able[python.name],
                    python=python,
                    short_name=f"{export.short_name} on {python.command}",
                )
                for python in own
            ]
    return [export]


def _as_declared(name: str, model: ModelFile, declared: str | None) -> ModelFile:
    """Return the model with the head that the config gives it."""
    if declared is None or (detector := model.detector) is None or detector.head.name == declared:
        return model
    head = None
    if network := detector.head.network:
        with contextlib.suppress(ModelError):
            head = recognise_head(replace(network, declared=declared))
    if head is None or head.name != declared:
        raise UsageError(
            f'{name}: it is declared to have head = "{declared}", but its outputs do not have that '
            f"layout. Correct or delete that line in {CONFIG_NAME}."
        )
    spec = head.conventions(IOSpec(input=detector.input))
    return replace(model, detector=replace(detector, head=head, spec=spec))
