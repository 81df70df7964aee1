"""Writes synthetic releases completely or not at all, and never over a user's files."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ssdgate.base.bundle import run_generators
from ssdgate.base.errors import UsageError
from ssdgate.release.golden import MANIFEST_NAME, Manifest, read_manifest

_PARTIAL = ".ssdgate-partial"


def generate(
    folder: Path,
    *,
    model: str | None = None,
    seed: int = 0,
    paths: Sequence[str] = (),
    faults: Sequence[str] = (),
    force: bool = False,
) -> Manifest:
    with _replacing(folder, force) as partial:
        options = [f"--model={model or ''}", f"--seed={seed}", "--paths", *paths]
        run_generators("release", str(partial), *options, "--faults", *faults)
    return read_manifest(folder)


def generate_toolchain(folder: Path, *, paths: Sequence[str] = (), force: bool = False) -> None:
    with _replacing(folder, force) as partial:
        run_generators("toolchain", str(partial), "--paths", *paths)


@contextlib.contextmanager
def _replacing(folder: Path, force: bool) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, whose content replaces the rest at the end."""
    partial, is_new = folder.absolute() / _PARTIAL, not folder.exists()
    try:
        old = [] if is_new else [entry for entry in folder.iterdir() if entry.name != _PARTIAL]
        if old:
            _refuse_to_lose_files(folder, force)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}. Choose a new or empty folder.") from error
    try:
        yield partial
        for entry in old:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for entry in partial.iterdir():
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _refuse_to_lose_files(folder: Path, force: bool) -> None:
    manifests = [*folder.glob(MANIFEST_NAME), *folder.glob(f"*/{MANIFEST_NAME}")]
    if not force or not manifests:
        hint = ", or replace the generated release with --force" if manifests else ""
        raise UsageError(f"{folder} is not empty. Choose a new or empty folder{hint}.")
    generated = {m.parent / name for m in manifests for name in read_manifest(m.parent).files}
    for entry in folder.rglob("*"):
        ours = entry in generated or entry in manifests or _PARTIAL in entry.parts
        if entry.is_symlink() or not (ours or entry.is_dir()):
            raise UsageError(f"{entry} was not generated, so --force will not delete it. Move it.")
