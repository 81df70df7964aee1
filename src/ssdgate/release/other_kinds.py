"""Decides which models of another kind, such as classifiers, are set aside with their labels."""

import contextlib
import math
from collections.abc import Collection, Iterable
from pathlib import Path

from ssdgate.base.findings import Cause, SupportingFileError
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.families import nearest_families
from ssdgate.sidefiles.labels import read_label_map


def is_of_another_kind(model: ModelFile) -> bool:
    problem = model.problem
    return isinstance(problem, SupportingFileError) and problem.cause is Cause.NOT_A_DETECTOR


def is_alone_in(folder: Path, model: ModelFile, found: Iterable[ModelFile]) -> bool:
    """Return whether the folder holds this model and no detector, so that the user means it."""
    inside = [other for other in found if folder in other.path.parents]
    return model in inside and all(isinstance(a.problem, SupportingFileError) for a in inside)


def labels_another_kind(
    labels: Path, set_aside: Collection[ModelFile], models: Collection[ModelFile]
) -> bool:
    """Return whether a label map belongs to a model that was set aside.

    It belongs to the nearest model in the folder tree. In a tie, the number of classes decides.
    """
    groups = [[model.path for model in group] for group in (set_aside, models)]
    if len(nearest := nearest_families(labels, groups)) == 1:
        return nearest == [0]
    try:
        count = max(read_label_map(labels).by_class, default=-1) + 1
    except (OSError, ValueError):  # it is reported later, as the detectors' label map
        return False

    def fits(counts: Iterable[int]) -> bool:
        return any(other - count in (0, 1) for other in counts)  # one may be a background

    theirs = (length for model in set_aside for length in _output_lengths(model))
    ours = (_classes(model.detector) for model in models if model.detector)
    return fits(theirs) and not fits(filter(None, ours))


def _output_lengths(model: ModelFile) -> list[int]:
    with contextlib.suppress(Exception):  # an unreadable model gets no labels
        if model.file_format.ports:
            outputs = model.file_format.ports(model.path)[1]
            return [math.prod(side or 1 for side in t.shape) for t in outputs if t.shape]
    return []


def _classes(detector: Detector) -> int | None:
    """Return how many classes or score columns the file states, if it does."""
    return (detector.outputs and detector.outputs.classes) or detector.head.score_columns
