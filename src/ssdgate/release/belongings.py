"""The configs, label maps and checkpoints of each family of models."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

from ssdgate.formats.backend import Artifact
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.side_files.labels import LabelMap, read_label_map
from ssdgate.formats.side_files.pipeline import Pipeline, read_pipeline
from ssdgate.release.discovery import Contents
from ssdgate.release.families import nearest_families
from ssdgate.release.likeness import has_these_weights, is_of_this_network

T = TypeVar("T")


@dataclass(frozen=True)
class Belongings:
    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    label_maps: dict[str, LabelMap] = field(default_factory=dict)
    mo_configs: dict[str, Path] = field(default_factory=dict)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)


def share_out(contents: Contents, families: Sequence[Sequence[Artifact]]) -> list[Belongings]:
    """Give each side file to the families that it belongs to.

    A side file that cannot be read is added to `contents.unreadable`.
    """
    shares = [Belongings() for _ in families]
    places = [[model.path for model in family] for family in families]
    foreign = _share_checkpoints(contents.checkpoints, families, shares)
    counts = [_class_counts(family) for family in families]

    def owners(path: Path, classes: int | None) -> list[int]:
        """Return the nearest families. If there are several, only those with so many classes."""
        nearest = nearest_families(path, [*places, foreign] if foreign else places)
        # What lies beside another network's checkpoint belongs to that network.
        nearest = [number for number in nearest if number < len(places)]
        return nearest if len(nearest) == 1 else [n for n in nearest if classes in counts[n]]

    def has_its_source(number: int) -> bool:
        graphs = any(model.source_rank is not None for model in families[number])
        return graphs or bool(shares[number].checkpoints)

    for name, path, pipeline in _read_each(contents.pipelines, read_pipeline, contents):
        found = owners(path, pipeline.classes)
        # A config describes one training, so among several it must be clear which.
        if len(found) > 1:
            found = [n for n in found if pipeline.size in _sizes(families[n])] or found
        if len(found) > 1:
            found = [n for n in found if has_its_source(n)]
        if len(found) == 1:
            shares[found[0]].pipelines[name] = pipeline
    for name, path, labels in _read_each(contents.label_maps, read_label_map, contents):
        for number in owners(path, max(labels.by_class, default=-1) + 1):
            shares[number].label_maps[name] = labels
    for name, path in contents.mo_configs.items():
        shares[nearest_families(path, places)[0]].mo_configs[name] = path
    return shares


def _share_checkpoints(
    checkpoints: Mapping[str, Checkpoint],
    families: Sequence[Sequence[Artifact]],
    shares: Sequence[Belongings],
) -> list[Path]:
    """Add each checkpoint to the shares of its families, and return those that have none."""
    detectors = [[model.detector for model in family if model.detector] for family in families]

    @cache
    def came_from(folder: Path, number: int) -> bool:
        beside = (other for other in checkpoints.values() if other.path.parent == folder)
        return any(has_these_weights(other, detectors[number][0]) for other in beside)

    foreign = []
    for name, checkpoint in checkpoints.items():
        owners = [
            number
            for number, family in enumerate(detectors)
            if any(is_of_this_network(checkpoint, detector) for detector in family)
        ]
        if not owners:
            foreign.append(checkpoint.path)
            continue
        places = [[model.path for model in families[number]] for number in owners]
        owners = [owners[n] for n in nearest_families(checkpoint.path, places)]
        # Of several trainings that lie equally near, it is the source of one at most.
        if len(owners) > 1:
            owners = [number for number in owners if came_from(checkpoint.path.parent, number)]
        for number in owners:
            shares[number].checkpoints[name] = checkpoint
    return foreign


def _sizes(family: Sequence[Artifact]) -> Collection[tuple[int, int] | None]:
    return {model.detector.input.network_size for model in family if model.detector}


def _class_counts(family: Sequence[Artifact]) -> set[int]:
    """As its files tell without a run."""
    counts = set()
    for detector in (model.detector for model in family if model.detector):
        scores = detector.heads.tensors["scores"].shape if detector.heads else None
        if detector.outputs and detector.outputs.classes:
            return {detector.outputs.classes}
        counts |= {scores[-1], scores[-1] - 1} if scores and scores[-1] else set()
    return counts


def _read_each(
    files: Mapping[str, Path], read: Callable[[Path], T], contents: Contents
) -> Iterator[tuple[str, Path, T]]:
    for name, path in files.items():
        try:
            yield name, path, read(path)
        except (OSError, ValueError) as error:
            contents.unreadable[name] = str(error)
