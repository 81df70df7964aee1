"""Tell what a file is by its content. A new format is one module and one line of `_FORMATS`."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ssdgate.base.findings import ArtifactError, Cause, Outcome, cannot_run, corrupt_file
from ssdgate.formats import limits
from ssdgate.formats.artifact import Artifact, Detector, SupportingFileError
from ssdgate.formats.openvino import file as ir_file
from ssdgate.formats.openvino import model as ir_model
from ssdgate.formats.tensorflow import files as tf_files
from ssdgate.formats.tensorflow import graphdef, savedmodel
from ssdgate.formats.tflite import model as tflite_model

_HEAD_BYTES = 16384
_SUFFIXES = {
    "tflite": ".tflite",
    "openvino": ".xml",
    "frozen_graph": ".pb",
    "saved_model": ".pb",
    "onnx": ".onnx",
}


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[bytes, Path], bool]
    read: Callable[[Path], Detector]
    companions: Callable[[Path], list[Path]] = lambda path: []


def _is_onnx(head: bytes, path: Path) -> bool:
    # Its content has no mark of its own, only a small version number in field 1.
    return head.startswith(b"\x08") and path.suffix.lower() == ".onnx"


def _refuse_onnx(path: Path) -> Detector:
    raise cannot_run("It was not checked: ssdgate does not run ONNX.")


def _is_gzipped_model(head: bytes, path: Path) -> bool:
    try:
        inner = zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    except zlib.error:
        return False
    marked = (tflite_model.is_tflite, ir_model.is_ir, tf_files.is_text, savedmodel.is_saved_model)
    return tf_files.opens_like_a_graph(inner) or any(is_it(inner, path) for is_it in marked)


def _refuse_gzip(path: Path) -> Detector:
    raise SupportingFileError(
        "It is a model or graph compressed with gzip, which no runtime loads.",
        cause=Cause.CANNOT_RUN,
        outcome=Outcome.INCONCLUSIVE,
        fix="Unpack it with gunzip, and give the result.",
    )


def _is_named_as_model(head: bytes, path: Path) -> bool:
    suffix = path.suffix.lower()
    if path.name in ("fingerprint.pb", "keras_metadata.pb"):
        return False
    return suffix in (".tflite", ".lite", ".pb", ".onnx") or (
        suffix == ".xml" and bool(ir_file.companions(path))
    )


def _refuse_damaged(path: Path) -> Detector:
    head = read_head(path)
    if head.startswith(b"version https://git-lfs"):
        raise ArtifactError(
            "It is a Git LFS pointer, not the model.",
            cause=Cause.CORRUPT_FILE,
            fix="Run `git lfs pull`.",
        )
    state = "cut short, damaged or something else" if head else "empty"
    raise corrupt_file(f"It is named like a model, but it is {state}.")


_FORMATS = (
    Format("tflite", tflite_model.is_tflite, tflite_model.read),
    Format("openvino", ir_model.is_ir, ir_model.read, ir_file.companions),
    Format("saved_model", savedmodel.is_saved_model, savedmodel.read, savedmodel.companions),
    Format("frozen_graph", tf_files.is_binary, graphdef.read),
    Format("text_graph", tf_files.is_text, tf_files.read_text),
    Format(
        "checkpoint", tf_files.is_checkpoint, tf_files.read_checkpoint, tf_files.checkpoint_files
    ),
    Format("checkpoint", tf_files.is_checkpoint_index, tf_files.read_checkpoint_index),
    Format("gzip", _is_gzipped_model, _refuse_gzip),
    Format("onnx", _is_onnx, _refuse_onnx),
    # Last, so that a damaged export fails instead of vanishing from its release.
    Format("unknown", _is_named_as_model, _refuse_damaged),
)


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def format_of(path: Path, head: bytes) -> Format | None:
    return next((kind for kind in _FORMATS if kind.recognises(head, path)), None)


def identify(path: Path, head: bytes) -> tuple[Artifact, list[Path]] | None:
    """The artifact at `path` and the other files that belong to it; None if it is no model."""
    kind = format_of(path, head)
    if kind is None:
        return None
    detector = problem = None
    companions = kind.companions(path)
    size = max(file.stat().st_size for file in (path, *companions))
    try:
        limits.require_within(limits.MODEL_BYTES, size, "its size in bytes")
        detector = kind.read(path)
    except ArtifactError as error:
        problem = error
    except Exception as error:  # parsers meet damage with errors of every type
        problem = corrupt_file(
            f"It is cut short or damaged ({type(error).__name__}: {str(error)[:200]})."
        )
    if misnamed := _misnamed(kind.name, path, frozen=detector is not None):
        detector, problem = None, misnamed
    hashes = [sha256_of(file) if size <= limits.MODEL_BYTES else "" for file in (path, *companions)]
    artifact = Artifact(
        path=path,
        format=kind.name,
        sha256=hashes[0],
        fingerprint=" ".join(hashes),
        size=sum(file.stat().st_size for file in (path, *companions)),
        detector=detector,
        problem=problem,
    )
    return artifact, companions


def dead_link(path: Path) -> tuple[Artifact, list[Path]] | None:
    if not _is_named_as_model(b"", path):
        return None
    problem = corrupt_file("It is a link to a file that is not there.")
    return Artifact(path=path, format="unknown", sha256="", problem=problem), []


def _misnamed(kind: str, path: Path, *, frozen: bool) -> ArtifactError | None:
    """TensorFlow's tools go by the name or by a flag, and fail with a decoding error."""
    if (kind, path.suffix.lower()) == ("frozen_graph", ".pbtxt"):
        message = "It is a binary graph under a text name."
        fix = "Name it .pb, and give freeze_graph --input_binary."
        fix = "Name it .pb. It is frozen already, so skip freeze_graph." if frozen else fix
    elif (kind, path.suffix.lower()) == ("text_graph", ".pb"):
        message = "It is a text graph under a binary name."
        fix = "Name it .pbtxt, or write it again with as_text=False."
    elif kind in _SUFFIXES and path.suffix.lower() in {*_SUFFIXES.values()} - {_SUFFIXES[kind]}:
        return ArtifactError(
            f"It is named {path.suffix}, but its format is {kind}: that runtime will refuse it.",
            cause=Cause.CORRUPT_FILE,
            fix=f"Renaming does not convert a model. Convert it, or name it {_SUFFIXES[kind]}.",
        )
    else:
        return None
    return ArtifactError(message, cause=Cause.TEXT_BINARY_MISMATCH, fix=fix)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
