"""Measures how each NMS setting of an export, taken alone, changes the reference's detections."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache

from ssdgate.detection.nms import suppress
from ssdgate.detection.types import CONFIDENT, Candidates, Nms


class Setting(Enum):
    """Groups of `Nms` fields whose cost is measured together."""

    CLASS_BLIND = ("per_class", "best_class_only")
    IOU = ("iou",)
    CLIPPING = ("clip_first",)
    THRESHOLD = ("score_threshold",)
    CAP = ("max_detections", "max_per_class", "top_k")


@dataclass(frozen=True)
class DetectionChange:
    """What one setting does to the reference's confident detections."""

    total: int = 0
    lost: int = 0
    gained: int = 0


DetectionChanges = Mapping[Setting, DetectionChange]


def plus_costs(
    costs: DetectionChanges, source: Candidates, theirs: Nms, ours: Nms
) -> DetectionChanges:
    def survivors(nms: Nms) -> set[int]:
        return set(suppress(source, nms, floor=CONFIDENT).tolist())

    if theirs == ours or (costs and source.top_score < CONFIDENT):
        return costs
    confident, costs = survivors(theirs), dict(costs)
    for setting, changed in _with_each_setting(theirs, ours).items():
        left, cost = survivors(changed), costs.get(setting, DetectionChange())
        costs[setting] = DetectionChange(
            cost.total + len(confident),
            cost.lost + len(confident - left),
            cost.gained + len(left - confident),
        )
    return costs


@cache
def _with_each_setting(theirs: Nms, ours: Nms) -> dict[Setting, Nms]:
    """Return `theirs` once for each setting that differs, with that one taken from `ours`."""
    each = {s: replace(theirs, **{name: getattr(ours, name) for name in s.value}) for s in Setting}
    return {setting: changed for setting, changed in each.items() if changed != theirs}
