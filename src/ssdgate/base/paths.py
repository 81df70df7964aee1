"""Lists, compares and displays paths."""

import os
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from ssdgate.base.errors import UsageError

DEEPEST_FOLDER = 64


def real(path: Path) -> Path:
    """Resolve symbolic links. Unlike `Path.resolve`, this accepts a link to itself."""
    return Path(os.path.realpath(path))


def normalized(path: Path) -> Path:
    """Return the absolute path without `..`, and without resolving symbolic links."""
    return Path(os.path.normpath(path.absolute()))


def shown(path: Path) -> str:
    """Return the path for display, with forward slashes and no undecodable bytes."""
    return os.fsencode(path.as_posix()).decode(errors="replace")


def common_folder(names: Iterable[str]) -> str:
    """Return the folder that all names share, with a trailing slash, or "" if there is none."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len({*level}) == 1, levels))


def files_under(root: Path) -> Iterator[Path]:
    """Yield the visible files under a folder, following links and visiting each folder once.

    Broken links are included. Pipes are not, because reading one would block.
    """
    listed = _walk(root) if root.is_dir() else [root]
    return (path for path in listed if path.is_file() or not path.exists())


def unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{path}: cannot be read ({error.strerror}), so it cannot be checked. "
        "Fix its permissions, or name the files instead of their folder."
    )


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise unreadable(Path(error.filename), error)

    visited: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=refuse):
        if real(Path(parent)) in visited or ("pyvenv.cfg" in files and visited):
            folders.clear()
            continue
        if len(Path(parent).parts) - len(folder.parts) > DEEPEST_FOLDER:
            raise UsageError(
                f"{folder}: its folders nest more than {DEEPEST_FOLDER} deep. Name the files, or "
                "the folders that hold them."
            )
        visited.add(real(Path(parent)))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
