"""Paths, as ssdgate compares them and as reports show them."""

import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this takes a link that points at itself."""
    return Path(os.path.realpath(path))


def shown(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="replace")


def common_folder(names: Iterable[str]) -> str:
    """With its closing slash; empty if there is none."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len({*level}) == 1, levels))
