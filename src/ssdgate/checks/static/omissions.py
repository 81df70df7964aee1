"""Findings on the files and outputs that ssdgate could not read."""

from collections.abc import Iterator

from ssdgate.base.findings import Judgement, inconclusive, passes, warns
from ssdgate.base.wording import CONFIG_NAME, LEAVE_IT_OUT
from ssdgate.formats.detector import Detector
from ssdgate.heads.registry import head_names
from ssdgate.heads.unknown import UnknownHead
from ssdgate.release.other_kinds import is_of_another_kind
from ssdgate.release.release import Release


def unread_files(release: Release) -> Iterator[Judgement]:
    for name, why in release.unreadable.items():
        message = f"It cannot be read, so the rest was checked without it: {why.rstrip('.')}."
        fix = f"Restore the file that training used. {LEAVE_IT_OUT}"
        yield inconclusive(message, fix, about=name)
    for name in release.packed:
        message = "It is an archive beside the models, and was left packed."
        yield warns(message, f"To check what it holds, name it. {LEAVE_IT_OUT}", about=name)
    for name, file in release.supporting.items():
        if is_of_another_kind(file):
            yield passes(f"It was set aside. {file.problem}", about=name)


def unknown_layout(detector: Detector) -> Judgement | None:
    if not isinstance(head := detector.head, UnknownHead):
        return None
    labels = ", ".join(tensor.label for tensor in head.unknown_outputs.values())
    return warns(
        f"Its detections were not checked: its outputs ({labels[:300]}) are {head.description}. "
        "They can only be compared as tensors.",
        f"If its head is one of {', '.join(head_names()[:-1])}, declare that as `head` in "
        f"{CONFIG_NAME}. Otherwise test the code that decodes them yourself.",
    )
