"""Identifies a file's format by its content, and reads it."""

import hashlib
from pathlib import Path

from ssdgate.base import limits
from ssdgate.base.findings import (
    Cause,
    ModelError,
    NoNetworkError,
    SupportingFileError,
    cannot_run,
    corrupt_file,
    describe,
)
from ssdgate.base.remedies import Rename
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import FileFormat, ModelFile
from ssdgate.formats.registry import FORMATS

_HEAD_BYTES = 16384


def _is_named_as_model(head: bytes, path: Path) -> bool:
    return any(
        file_format.named_like(path)
        if file_format.named_like
        else file_format.suffix == path.suffix.lower()
        for file_format in FORMATS
    )


def _refuse_damaged(path: Path) -> Detector:
    head = read_head(path)
    if head.startswith(b"version https://git-lfs"):
        raise ModelError(
            "It is a Git LFS pointer, not the model.",
            cause=Cause.CORRUPT_FILE,
            fix="Run `git lfs pull`.",
        )
    state = "cut short, damaged or something else" if head else "empty"
    raise corrupt_file(f"It is named like a model, but it is {state}.")


# This makes a damaged export fail, where it would otherwise be left out of its release.
DAMAGED = FileFormat("unknown", _is_named_as_model, _refuse_damaged)


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def format_of(path: Path, head: bytes) -> FileFormat | None:
    return next((b for b in (*FORMATS, DAMAGED) if b.recognises(head, path)), None)


def identify(path: Path, head: bytes) -> tuple[ModelFile, list[Path]] | None:
    """Return the model at `path` and its companion files, or None if it is not a model."""
    file_format = format_of(path, head)
    if file_format is None:
        return None
    detector = problem = None
    companions = file_format.companions(path)
    size = max(file.stat().st_size for file in (path, *companions))
    try:
        limits.require_within(limits.MODEL_BYTES, size, "its size in bytes")
        detector = file_format.read(path)
        problem = detector.flaw
    except ModelError as error:
        problem = _supporting_if_of_another_kind(error)
    except Exception as error:
        problem = cannot_run(
            f"It was not checked: it parses, but ssdgate cannot analyse it ({describe(error)}).",
            fix=f"If its runtime runs it, this is a defect in ssdgate. {LEAVE_IT_OUT}",
        )
    if misnamed := file_format.misnamed(path, detector) or _wrong_suffix(file_format, path):
        detector, problem = None, misnamed
    hashes = [sha256_of(file) if size <= limits.MODEL_BYTES else "" for file in (path, *companions)]
    model = ModelFile(
        path=path,
        file_format=file_format,
        sha256=hashes[0],
        fingerprint=" ".join(hashes),
        size=sum(file.stat().st_size for file in (path, *companions)),
        detector=detector,
        problem=problem,
    )
    return model, companions


def _supporting_if_of_another_kind(error: ModelError) -> ModelError:
    """Make a classifier or a segmenter a supporting file, since applications ship them together."""
    if error.cause is not Cause.NOT_A_DETECTOR or isinstance(error, NoNetworkError):
        return error
    return SupportingFileError(str(error), cause=error.cause, fix=LEAVE_IT_OUT)


def dead_link(path: Path) -> tuple[ModelFile, list[Path]] | None:
    if not _is_named_as_model(b"", path):
        return None
    problem = corrupt_file("It is a link to a file that is not there.")
    return ModelFile(path=path, file_format=DAMAGED, problem=problem), []


def _wrong_suffix(file_format: FileFormat, path: Path) -> ModelError | None:
    others = {other.suffix for other in FORMATS} - {file_format.suffix}
    if file_format.suffix is None or path.suffix.lower() not in others:
        return None
    return ModelError(
        f"It is named {path.suffix}, but its format is {file_format.format}: that runtime will "
        "refuse it.",
        cause=Cause.CORRUPT_FILE,
        fix=Rename(file_format.suffix),
        also="Renaming does not convert a model: for another format, convert it.",
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
