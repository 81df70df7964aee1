"""The `--out` folder, which one run claims at its start and fills in one step at its end."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import real

_PARTIAL, _LOCK = ".ssdgate-partial", ".ssdgate-lock"


def require_empty(out: Path) -> None:
    """Raise `UsageError` unless `out` is an empty folder, or can be made."""
    try:
        if out.exists() and _holds_files(out):
            raise UsageError(f"--out {out} is not empty. Choose a new or empty folder.")
    except OSError as error:
        raise UsageError(f"--out {out}: {error.strerror}. Choose a new or empty folder.") from error
    nearest = next(folder for folder in (real(out), *real(out).parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"--out {out} cannot be written. Choose another folder.")


@dataclass(frozen=True)
class Destination:
    folder: Path
    in_one_step: bool  # False if the folder itself must stay, and only its entries can be moved in

    def hidden(self, suffix: str) -> Path:
        """Return the path of one of this run's own files, on the same disk as the folder."""
        beside = self.folder.parent / f".{self.folder.name}{suffix}"
        return beside if self.in_one_step else self.folder / suffix

    def publish(self, finished: Path) -> None:
        """Give the folder the content of `finished`, without overwriting anything."""
        partial = self.hidden(_PARTIAL)
        try:
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(finished, partial, copy_function=shutil.copy)
            if self.folder.exists() and _holds_files(self.folder):
                raise UsageError(
                    f"--out {self.folder} is no longer empty, so nothing was written to it. Run "
                    "the command again with a new or empty folder."
                )
            if not self.in_one_step:
                for entry in [*partial.iterdir()]:
                    entry.rename(self.folder / entry.name)
                return
            if self.folder.exists():
                shutil.copymode(self.folder, partial)
                self.folder.rmdir()  # which fails if a file has just been saved there
            partial.rename(self.folder)
        except OSError as error:
            raise UsageError(f"--out {self.folder}: {error}. Choose another folder.") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def claim(out: Path) -> Iterator[Destination]:
    """Reserve `out` for this run. Unless it is published, nothing is left behind."""
    require_empty(out)
    folder = real(out)
    destination = Destination(folder, _can_be_replaced(folder))
    lock = destination.hidden(_LOCK)
    with contextlib.ExitStack() as undo:
        try:
            for parent in reversed([p for p in folder.parents if not p.exists()]):
                parent.mkdir(exist_ok=True)
                undo.callback(_remove_if_empty, parent)
            held = undo.enter_context(filelock.FileLock(lock, timeout=0))
        except filelock.Timeout as error:
            message = f"--out {out} is being written by another run. Choose another folder."
            raise UsageError(message) from error
        except OSError as error:
            raise UsageError(f"--out {out}: {error.strerror}. Choose another folder.") from error
        require_empty(out)  # another run may have ended since the first check
        try:
            yield destination
        finally:
            held.release()
            lock.unlink(missing_ok=True)


def _can_be_replaced(folder: Path) -> bool:
    """Return False for the current folder, a mount point, and a folder of another user's."""
    if not folder.exists():
        return True
    is_ours = not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid()
    is_in_use = folder == real(Path.cwd()) or os.path.ismount(folder)
    return is_ours and not is_in_use and os.access(folder.parent, os.W_OK)


def _holds_files(folder: Path) -> bool:
    return any(entry.name not in (_PARTIAL, _LOCK) for entry in folder.iterdir())


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
