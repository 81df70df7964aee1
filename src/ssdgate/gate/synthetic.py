"""Writes synthetic releases whole or not at all, and never over a user's files."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ssdgate.base.bundle import run_generators
from ssdgate.base.errors import UsageError
from ssdgate.release.golden import MANIFEST_NAME, Manifest, read_manifest

_STAGE = ".ssdgate-partial"


def generate(
    folder: Path,
    *,
    model: str | None = None,
    seed: int = 0,
    paths: Sequence[str] = (),
    faults: Sequence[str] = (),
    force: bool = False,
) -> Manifest:
    with _staged(folder, force) as stage:
        options = [f"--model={model or ''}", f"--seed={seed}", "--paths", *paths]
        run_generators("release", str(stage), *options, "--faults", *faults)
    return read_manifest(folder)


def generate_toolchain(folder: Path, *, paths: Sequence[str] = (), force: bool = False) -> None:
    with _staged(folder, force) as stage:
        run_generators("toolchain", str(stage), "--paths", *paths)


@contextlib.contextmanager
def _staged(folder: Path, force: bool) -> Iterator[Path]:
    """A hidden folder inside `folder`, whose content replaces the rest once it is complete."""
    stage, is_new = folder.absolute() / _STAGE, not folder.exists()
    try:
        old = [] if is_new else [entry for entry in folder.iterdir() if entry.name != _STAGE]
        if old:
            _refuse_to_lose_files(folder, force)
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}. Choose a new or empty folder.") from error
    try:
        yield stage
        for entry in old:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for entry in stage.iterdir():
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _refuse_to_lose_files(folder: Path, force: bool) -> None:
    manifests = [*folder.glob(MANIFEST_NAME), *folder.glob(f"*/{MANIFEST_NAME}")]
    if not force or not manifests:
        hint = ", or replace the generated release with --force" if manifests else ""
        raise UsageError(f"{folder} is not empty. Choose a new or empty folder{hint}.")
    generated = {m.parent / name for m in manifests for name in read_manifest(m.parent).files}
    for entry in folder.rglob("*"):
        ours = entry in generated or entry in manifests or _STAGE in entry.parts
        if entry.is_symlink() or not (ours or entry.is_dir()):
            raise UsageError(f"{entry} was not generated, so --force will not delete it. Move it.")
