"""Synthetic releases for a pytest run: each is built once, however many xdist workers ask."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

import pytest

_FOLDER = pytest.StashKey[Path]()
WORKER_KEY = "ssdgate_releases"


def shared_folder(config: pytest.Config) -> Path:
    """Return the folder of the releases. The controller names it, and removes it at the end."""
    if inherited := getattr(config, "workerinput", {}).get(WORKER_KEY):
        return Path(inherited)
    if _FOLDER not in config.stash:
        folder = config.stash[_FOLDER] = Path(tempfile.gettempdir(), f"ssdgate-{uuid.uuid4().hex}")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    return config.stash[_FOLDER]


def shared_release(
    config: pytest.Config,
    model: str | None = None,
    *,
    seed: int = 0,
    paths: Sequence[str] = (),
    fault: str | None = None,
) -> Path:
    from filelock import FileLock

    from ssdgate.gate.synthetic import generate
    from ssdgate.release.golden import MANIFEST_NAME

    paths = [paths] if isinstance(paths, str) else sorted(paths)
    key = hashlib.sha256(repr((model, seed, paths, fault)).encode()).hexdigest()[:12]
    shared_folder(config).mkdir(mode=0o700, exist_ok=True)
    folder = shared_folder(config) / key / "synthetic"
    with FileLock(shared_folder(config) / f"{key}.lock"):
        if not (folder / MANIFEST_NAME).exists():
            generate(folder, model=model, seed=seed, paths=paths, faults=[fault] if fault else [])
    return folder
