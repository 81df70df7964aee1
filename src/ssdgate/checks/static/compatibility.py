"""What would break an application that was written for the previous release."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from packaging.version import Version

from ssdgate.base.findings import Cause, Outcome
from ssdgate.checks.static.versions import oldest_release
from ssdgate.formats.detector import Detector
from ssdgate.graph.io_spec import IOSpec, Sourced
from ssdgate.images.picture import width_by_height
from ssdgate.release.release import Export, Release


class Dependency(NamedTuple):
    """One thing that an application relies on."""

    cause: Cause
    what: str
    before: object
    after: object
    outcome: Outcome = Outcome.FAIL  # if it has changed


def input_dependencies(was: IOSpec, now: IOSpec) -> Iterator[Dependency]:
    def size(spec: IOSpec) -> str:
        return "any" if spec.input.own_resize else width_by_height(spec.size.value)

    if size(now) != "any":
        yield Dependency(Cause.INPUT_SIZE, "input size", size(was), size(now))
    old, new = was.input.tensor, now.input.tensor
    kinds = f"{old.dtype} {was.input.layout}", f"{new.dtype} {now.input.layout}"
    yield Dependency(Cause.INPUT_TYPE, "input type", *kinds)
    if old.position is None:
        yield Dependency(Cause.INPUT_TYPE, "input's name", old.label, new.label)
    yield _sourced(Cause.CHANNEL_ORDER, "channel order", was.channels, now.channels)
    yield _sourced(Cause.RESIZE_MODE, "resizing", was.resize, now.resize)
    # Another type brings another range with it, which is no second mistake.
    if kinds[0] == kinds[1] and not was.scaling.value.is_close(now.scaling.value):
        yield _sourced(Cause.NORMALIZATION, "normalization", was.scaling, now.scaling)


def _sourced(cause: Cause, what: str, before: Sourced[Any], after: Sourced[Any]) -> Dependency:
    """A declaration on one side only may say what was true all along."""
    unsure = before.guessed or after.guessed or before.declared != after.declared
    outcome = Outcome.INCONCLUSIVE if unsure else Outcome.FAIL
    return Dependency(cause, what, before.value, after.value, outcome)


def output_dependencies(old: Export, new: Export) -> Iterator[Dependency]:
    def order(detector: Detector) -> str:
        by_position = sorted(detector.head.returned.items(), key=lambda item: item[1].position or 0)
        return ", ".join(
            f"{role} ({tensor.label if tensor.position is None else tensor.position})"
            for role, tensor in by_position
        )

    was, now = old.detector, new.detector
    yield Dependency(Cause.OUTPUT_ORDER, "order of outputs", order(was), order(now))
    if was.outputs and now.outputs and was.head.returned.keys() == now.head.returned.keys():
        before, after = ((e.spec.class_base.value, e.spec.box_order.value[0]) for e in (old, new))
        yield Dependency(Cause.CLASS_OFFSET, "first class id", before[0], after[0])
        yield Dependency(Cause.BOX_ORDER, "first box coordinate", before[1], after[1])
    if was.nms and now.nms and was.head.nms_op:  # applications allocate their buffers by it
        yield Dependency(
            Cause.DETECTION_CAP,
            "number of slots",
            was.nms.max_detections,
            now.nms.max_detections,
            Outcome.WARN,
        )


def class_dependencies(
    old: Release, new: Release, before: Sequence[int], after: Sequence[int]
) -> Iterator[Dependency]:
    """`before` and `after` are the numbers of classes that the two files may have."""
    was, now = old.class_names(*before), new.class_names(*after)
    moved = [number for number, name in was.items() if now and now.get(number) != name]
    for number in moved[:3]:
        # A class that only got another name is still found under its id.
        breaks = number not in now or was[number] in now.values()
        names = was[number], now.get(number, "nothing")
        outcome = Outcome.FAIL if breaks else Outcome.WARN
        yield Dependency(Cause.LABEL_MAP, f"class {number + 1}", *names, outcome)
    if before and after and not moved:
        outcome = Outcome.FAIL if after[0] < before[0] else Outcome.WARN
        yield Dependency(Cause.LABEL_MAP, "number of classes", before[0], after[0], outcome)


def runtime_dependencies(release: Release, was: Export, now: Export) -> Iterator[Dependency]:
    assert now.runtime
    if any(target.name == now.runtime.name for target in release.targets):
        return  # the config says which version matters
    if before := oldest_release(was):
        after = oldest_release(now)
        needed = after and max(before, after, key=Version)
        yield Dependency(
            Cause.VERSION_SKEW, f"oldest {now.runtime.name}", before, needed or "none released"
        )
