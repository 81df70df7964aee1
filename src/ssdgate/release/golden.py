"""The stored formats of a generated release: its goldens and its manifest."""

import hashlib
import re
from pathlib import Path
from typing import Literal

import msgspec

from ssdgate.images.picture import Pixels
from ssdgate.release import stored

MANIFEST_NAME = "manifest.json"
_REGENERATE = "Write the release again with `ssdgate generate`."


class GoldenDetection(msgspec.Struct, frozen=True):
    label: int  # from 0
    score: float
    box: tuple[float, float, float, float]  # ymin, xmin, ymax, xmax, clipped


class GoldenCase(msgspec.Struct, frozen=True):
    image: str  # relative to the release
    pixels_sha256: str
    per_class: tuple[GoldenDetection, ...]  # with per-class NMS
    class_blind: tuple[GoldenDetection, ...]  # with class-agnostic NMS, as TFLite's fast NMS is


class Golden(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["ssdgate-golden"] = "ssdgate-golden"
    schema: int = 1
    model: str
    seed: int
    weights_sha256: str
    min_score: float  # lower scores are not listed
    nms_iou: float
    max_detections: int
    cases: tuple[GoldenCase, ...]


class Conversion(msgspec.Struct, frozen=True):
    path: str  # the export path's name
    file: str
    error: str | None = None  # why there is no file
    attempted: bool = True


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["ssdgate-manifest"] = "ssdgate-manifest"
    schema: int = 1
    model: str
    seed: int
    weights_sha256: str  # of the checkpoint as restored
    versions: dict[str, str]
    max_latency_ratio: float | None = None  # of each export to the reference
    faults: tuple[str, ...] = ()  # the causes that were planted
    exports: tuple[Conversion, ...]
    files: dict[str, str]  # the SHA-256 of each, by path


def is_golden(head: bytes) -> bool:
    return re.match(rb'\W*\{\s*"format":\s*"ssdgate-golden"', head) is not None


def read_golden(path: Path) -> Golden:
    return stored.load(path, Golden, "json", fix=_REGENERATE)


def read_manifest(folder: Path) -> Manifest:
    return stored.load(folder / MANIFEST_NAME, Manifest, "json", fix=_REGENERATE)


def pixels_sha256(pixels: Pixels) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()
