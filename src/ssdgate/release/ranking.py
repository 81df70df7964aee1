"""Chooses the reference, which the other models must agree with."""

import math

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import real
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.request import Task


def reference_first(task: Task, models: dict[str, ModelFile]) -> list[str]:
    names = sorted(models, key=lambda name: _reference_rank(models[name]))
    if (reference := task.request.reference) is None:
        return names
    wanted = real(task.locate(reference))
    chosen = [n for n in names if wanted in ((p := real(models[n].path)), p.parent)]
    if len(chosen) != 1:
        raise UsageError(f"--reference {reference}: that is not one model. Name its file.")
    return [*chosen, *(name for name in names if name not in chosen)]


def chosen_checkpoints(task: Task, found: dict[str, Checkpoint]) -> dict[str, Checkpoint]:
    """Return the checkpoints that --reference names by a file, a prefix or a folder."""
    if task.request.reference is None:
        return {}
    wanted = real(task.locate(task.request.reference))
    return {
        name: checkpoint
        for name, checkpoint in found.items()
        if (prefix := real(checkpoint.path).with_suffix("")) in (wanted, wanted.with_suffix(""))
        or prefix.parent == wanted
    }


def _reference_rank(model: ModelFile) -> tuple[float, ...]:
    """Return a sort key: training's own graph first, then by precision and by NMS settings."""
    detector = model.detector
    if detector is None or detector.flaw:
        return math.inf, math.inf
    nms, rank = detector.nms, model.source_rank
    nms_rank = nms and (not nms.per_class, nms.score_threshold, -(nms.max_detections or math.inf))
    return (
        bool(detector.head.unknown_outputs),
        math.inf if rank is None else rank,
        detector.precision.rank,
        detector.outputs is None and detector.head.takes_anchors,
        detector.forced,
        not (detector.head.from_pytorch and detector.keeps_filters),
        *(nms_rank or ()),
    )
