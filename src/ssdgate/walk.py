"""Lists the files under a folder that a person would see there."""

import os
from collections.abc import Iterator
from pathlib import Path

from ssdgate.errors import UsageError
from ssdgate.paths import real


def files_under(root: Path) -> Iterator[Path]:
    """Links are followed, each folder once. Dead links are listed; pipes, which block, are not."""
    listed = _walk(root) if root.is_dir() else [root]
    return (path for path in listed if path.is_file() or not path.exists())


def unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{path}: cannot be read ({error.strerror}), so it cannot be checked. "
        "Mend its permissions, or name the files instead of their folder."
    )


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise unreadable(Path(error.filename), error)

    visited: set[Path] = set()
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=refuse):
        if real(Path(parent)) in visited or ("pyvenv.cfg" in files and visited):
            folders.clear()
            continue
        visited.add(real(Path(parent)))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
