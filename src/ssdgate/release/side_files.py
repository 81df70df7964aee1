"""Assigns configs, label maps and checkpoints to the families of models."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.discovery import Contents
from ssdgate.release.families import nearest_families
from ssdgate.release.similarity import has_these_weights, is_of_this_network
from ssdgate.sidefiles.labels import LabelMap, read_label_map
from ssdgate.sidefiles.pipeline import Pipeline, read_pipeline

T = TypeVar("T")


@dataclass(frozen=True)
class SideFiles:
    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    label_maps: dict[str, LabelMap] = field(default_factory=dict)
    mo_configs: dict[str, Path] = field(default_factory=dict)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)


def assign_side_files(
    contents: Contents, families: Sequence[Sequence[ModelFile]]
) -> list[SideFiles]:
    """Give each side file to the families that it belongs to.

    A side file that cannot be read is added to `contents.unreadable`.
    """
    assigned = [SideFiles() for _ in families]
    places = [[m.path for m in family if m.detector] or [family[0].path] for family in families]
    unrelated = _assign_checkpoints(contents.checkpoints, families, assigned)
    if any(model.detector for family in families for model in family):
        unrelated += (model.path for family in families for model in family if not model.detector)

    def nearest(path: Path) -> list[int]:
        # A file that is nearer to an unrelated checkpoint or an unreadable model may belong there.
        found = nearest_families(path, [*places, unrelated] if unrelated else places)
        return [number for number in found if number < len(places)]

    def with_training_files(numbers: Sequence[int]) -> list[int]:
        graphs = [n for n in numbers if any(m.source_rank is not None for m in families[n])]
        return [n for n in numbers if assigned[n].checkpoints] or graphs

    for name, path, pipeline in _read_each(contents.pipelines, read_pipeline, contents):
        if len(owners := nearest(path)) > 1:
            fitting = [n for n in owners if _may_have_classes(families[n], pipeline.classes)]
            fitting = [n for n in fitting if pipeline.size in _sizes(families[n])] or fitting
            # A config that fits no family goes to the one with training's files, and fails there.
            owners = with_training_files(fitting or owners) or [
                n for n in fitting if len(fitting) == 1 or _class_counts(families[n])
            ]
        for number in owners:
            assigned[number].pipelines[name] = pipeline
    for name, path, labels in _read_each(contents.label_maps, read_label_map, contents):
        owners, classes = nearest(path), max(labels.by_class, default=-1) + 1
        for number in owners:
            if len(owners) == 1 or classes in _class_counts(families[number]):
                assigned[number].label_maps[name] = labels
            elif _may_have_classes(families[number], classes):
                # Only a run shows this model's classes, so the labels may be another model's.
                assigned[number].label_maps[name] = replace(labels, certain=False)
    for name, path in contents.mo_configs.items():
        assigned[nearest_families(path, places)[0]].mo_configs[name] = path
    return assigned


def _assign_checkpoints(
    checkpoints: Mapping[str, Checkpoint],
    families: Sequence[Sequence[ModelFile]],
    assigned: Sequence[SideFiles],
) -> list[Path]:
    """Assign each checkpoint to its families, and return the paths of those that have none."""
    detectors = [[model.detector for model in family if model.detector] for family in families]

    @cache
    def came_from(folder: Path, number: int) -> bool:
        beside = (other for other in checkpoints.values() if other.path.parent == folder)
        return any(has_these_weights(other, detectors[number][0]) for other in beside)

    unrelated = []
    for name, checkpoint in checkpoints.items():
        owners = [
            number
            for number, family in enumerate(detectors)
            if any(is_of_this_network(checkpoint, detector) for detector in family)
        ]
        if not owners:
            unrelated.append(checkpoint.path)
            continue
        places = [[model.path for model in families[number]] for number in owners]
        owners = [owners[n] for n in nearest_families(checkpoint.path, places)]
        # If several families are equally near, its weights decide.
        if len(owners) > 1:
            owners = [number for number in owners if came_from(checkpoint.path.parent, number)]
        for number in owners:
            assigned[number].checkpoints[name] = checkpoint
    return unrelated


def _sizes(family: Sequence[ModelFile]) -> Collection[tuple[int, int] | None]:
    return {model.detector.input.network_size for model in family if model.detector}


def _may_have_classes(family: Sequence[ModelFile], classes: int | None) -> bool:
    """Return whether the files show that the model has, or can have, so many classes."""
    if not classes or (counts := _class_counts(family)):
        return bool(classes) and classes in counts
    convs = (conv for m in family if m.detector for conv in m.detector.convs())
    widths = [len(conv.filters) for conv in convs if conv.head == "scores"]
    # A class head has one filter for each anchor and class, and perhaps for the background.
    return bool(widths) and any(not math.gcd(*widths) % n for n in (classes, classes + 1))


def _class_counts(family: Sequence[ModelFile]) -> set[int]:
    """Return the numbers of classes that the family may have, as its files state them."""
    counts = set()
    for detector in (model.detector for model in family if model.detector):
        if detector.outputs and detector.outputs.classes:
            return {detector.outputs.classes}
        if columns := detector.head.score_columns:
            counts |= {columns} if detector.head.classes else {columns, columns - 1}
    return counts


def _read_each(
    files: Mapping[str, Path], read: Callable[[Path], T], contents: Contents
) -> Iterator[tuple[str, Path, T]]:
    for name, path in files.items():
        try:
            yield name, path, read(path)
        except (OSError, ValueError) as error:
            contents.unreadable[name] = str(error)
