"""What would break an application that was written for the previous release."""

from collections.abc import Iterator, Sequence
from typing import Any

from packaging.version import Version

from ssdgate.base.findings import Cause, Outcome
from ssdgate.formats.artifact import Detector
from ssdgate.images.picture import width_by_height
from ssdgate.inspection.versions import oldest_release
from ssdgate.release.contract import Contract, Sourced
from ssdgate.release.release import Export, Release

Change = tuple[Cause, str, object, object, Outcome]  # and what changed, from what, to what


def changes(
    release: Release, new: Export, old: Export, classes: Sequence[Sequence[int]]
) -> Iterator[Change]:
    """`classes` are the counts that the old and the new file may have."""
    was, now = old.artifact.detector, new.artifact.detector
    assert was and now and old.contract and new.contract and release.baseline  # noqa: PT018
    facts = [
        *_input(old.contract, new.contract),
        *_outputs(was, now, old.contract, new.contract),
        *_classes(release.baseline, release, *classes),
        *_runtime(release, was, now),
    ]
    return (change for change in facts if change[2] != change[3])


def _input(was: Contract, now: Contract) -> Iterator[Change]:
    def size(contract: Contract) -> str:
        return "any" if contract.input.own_resize else width_by_height(contract.size.value)

    if size(now) != "any":
        yield Cause.INPUT_SIZE, "input size", size(was), size(now), Outcome.FAIL
    kinds = [f"{c.input.tensor.dtype} {c.input.layout}" for c in (was, now)]
    yield Cause.INPUT_TYPE, "input type", kinds[0], kinds[1], Outcome.FAIL
    if was.input.tensor.position is None:
        yield (
            Cause.INPUT_TYPE,
            "input's name",
            was.input.tensor.label,
            now.input.tensor.label,
            Outcome.FAIL,
        )
    terms: list[tuple[Cause, str, Sourced[Any], Sourced[Any]]] = [
        (Cause.CHANNEL_ORDER, "channel order", was.channels, now.channels),
        (Cause.RESIZE_MODE, "resizing", was.resize, now.resize),
    ]
    for cause, what, before, after in terms:
        yield cause, what, before.value, after.value, _sure(before, after)
    # Another type brings another range with it, which is no second mistake.
    if kinds[0] == kinds[1] and not was.scaling.value.is_close(now.scaling.value):
        sure = _sure(was.scaling, now.scaling)
        yield Cause.NORMALIZATION, "normalization", was.scaling.value, now.scaling.value, sure


def _sure(before: Sourced[Any], after: Sourced[Any]) -> Outcome:
    """A declaration on one side only may say what was true all along."""
    unsure = before.guessed or after.guessed or before.declared != after.declared
    return Outcome.INCONCLUSIVE if unsure else Outcome.FAIL


def _outputs(was: Detector, now: Detector, old: Contract, new: Contract) -> Iterator[Change]:
    def order(detector: Detector) -> str:
        returned = detector.outputs or detector.heads
        assert returned
        by_position = sorted(returned.tensors.items(), key=lambda item: item[1].position or 0)
        return ", ".join(
            f"{role} ({tensor.label if tensor.position is None else tensor.position})"
            for role, tensor in by_position
        )

    yield Cause.OUTPUT_ORDER, "order of outputs", order(was), order(now), Outcome.FAIL
    if was.outputs and now.outputs and was.outputs.tensors.keys() == now.outputs.tensors.keys():
        yield (
            Cause.CLASS_OFFSET,
            "first class id",
            old.layout.class_base,
            new.layout.class_base,
            Outcome.FAIL,
        )
        firsts = ["xy"[not contract.layout.x_first] for contract in (old, new)]
        yield Cause.BOX_ORDER, "first box coordinate", firsts[0], firsts[1], Outcome.FAIL
    if was.nms and now.nms and was.nms_op:  # applications allocate their buffers by it
        yield Cause.DETECTION_CAP, "number of slots", was.nms.cap, now.nms.cap, Outcome.WARN


def _classes(
    old: Release, new: Release, before: Sequence[int], after: Sequence[int]
) -> Iterator[Change]:
    was, now = old.class_names(*before), new.class_names(*after)
    moved = [number for number, name in was.items() if now and now.get(number) != name]
    for number in moved[:3]:
        # A class that only got another name is still found under its id.
        breaks = number not in now or was[number] in now.values()
        outcome = Outcome.FAIL if breaks else Outcome.WARN
        yield (
            Cause.LABEL_MAP,
            f"class {number + 1}",
            was[number],
            now.get(number, "nothing"),
            outcome,
        )
    if before and after and not moved:
        outcome = Outcome.FAIL if after[0] < before[0] else Outcome.WARN
        yield Cause.LABEL_MAP, "number of classes", before[0], after[0], outcome


def _runtime(release: Release, was: Detector, now: Detector) -> Iterator[Change]:
    if any(platform.name == now.runtime for platform in release.platforms):
        return  # the config says which version matters
    before, after = oldest_release(was), oldest_release(now)
    if before and (after is None or Version(after) > Version(before)):
        yield (
            Cause.VERSION_SKEW,
            f"oldest {now.runtime}",
            before,
            after or "none released",
            Outcome.FAIL,
        )
