"""The configs, label maps and checkpoints of each family of models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ssdgate.formats.backend import Artifact
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.side_files.labels import LabelMap, read_label_map
from ssdgate.formats.side_files.pipeline import Pipeline, read_pipeline
from ssdgate.release.discovery import Contents
from ssdgate.release.families import is_of_this_network, nearest_families

T = TypeVar("T")


@dataclass(frozen=True)
class Belongings:
    pipelines: dict[str, Pipeline] = field(default_factory=dict)
    label_maps: dict[str, LabelMap] = field(default_factory=dict)
    mo_configs: dict[str, Path] = field(default_factory=dict)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)


def share_out(contents: Contents, families: Sequence[Sequence[Artifact]]) -> list[Belongings]:
    """A side file that cannot be read is added to `contents.unreadable`."""
    shares = [Belongings() for _ in families]
    places, foreign = [[model.path for model in family] for family in families], []
    for name, checkpoint in contents.checkpoints.items():
        owners = [
            number
            for number, family in enumerate(families)
            if any(m.detector and is_of_this_network(checkpoint, m.detector) for m in family)
        ]
        for n in nearest_families(checkpoint.path, [places[n] for n in owners]) if owners else ():
            shares[owners[n]].checkpoints[name] = checkpoint
        foreign += [] if owners else [checkpoint.path]
    counts = [_class_counts(family) for family in families]

    def owner(path: Path, classes: int | None) -> int | None:
        """What lies by another network's checkpoint is that one's. Its classes settle a tie."""
        nearest = nearest_families(path, [*places, foreign] if foreign else places)
        nearest = [number for number in nearest if number < len(places)]
        fitting = [number for number in nearest if classes in counts[number]]
        return next((found[0] for found in (nearest, fitting) if len(found) == 1), None)

    for name, path, pipeline in _read_each(contents.pipelines, read_pipeline, contents):
        if (own := owner(path, pipeline.classes)) is not None:
            shares[own].pipelines[name] = pipeline
    for name, path, labels in _read_each(contents.label_maps, read_label_map, contents):
        if (own := owner(path, max(labels.by_class, default=-1) + 1)) is not None:
            shares[own].label_maps[name] = labels
    for name, path in contents.mo_configs.items():
        shares[nearest_families(path, places)[0]].mo_configs[name] = path
    return shares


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
