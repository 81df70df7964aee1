"""Which model the others must agree with."""

import math

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import real
from ssdgate.formats.backend import Artifact
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.release.request import Request


def reference_first(request: Request, models: dict[str, Artifact]) -> list[str]:
    names = sorted(models, key=lambda name: _unfaithfulness(models[name]))
    if request.reference is None:
        return names
    wanted = real(request.locate(request.reference))
    chosen = [n for n in names if wanted in ((p := real(models[n].path)), p.parent)]
    if len(chosen) != 1:
        raise UsageError(f"--reference {request.reference}: that is not one model. Name its file.")
    return [*chosen, *(name for name in names if name not in chosen)]


def chosen_checkpoints(request: Request, found: dict[str, Checkpoint]) -> dict[str, Checkpoint]:
    """Those that --reference names: by one of their files, their prefix or their folder."""
    if request.reference is None:
        return {}
    wanted = real(request.locate(request.reference))
    return {
        name: checkpoint
        for name, checkpoint in found.items()
        if (prefix := real(checkpoint.path).with_suffix("")) in (wanted, wanted.with_suffix(""))
        or prefix.parent == wanted
    }


def _unfaithfulness(artifact: Artifact) -> tuple[float, ...]:
    """Training's own graphs, then precision, then whatever drops the fewest detections."""
    detector = artifact.detector
    if detector is None or detector.flaw:
        return math.inf, math.inf
    nms, rank = detector.nms, artifact.source_rank
    return (
        bool(detector.unread),
        math.inf if rank is None else rank,
        detector.precision.rank,
        detector.outputs is None,
        detector.conventions.forced,
        not (detector.conventions.from_pytorch and detector.keeps_filters),
        *((not nms.per_class, nms.score_threshold, -(nms.cap or math.inf)) if nms else ()),
    )
