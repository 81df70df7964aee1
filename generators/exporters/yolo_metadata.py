"""A YOLO model's class names and input size, in the places where Ultralytics' exports have them."""

import json
import zipfile
from pathlib import Path
from typing import Any

import yaml

from generators.specs import Spec


def describe(spec: Spec, *, dynamic: bool = False, nms: bool = False) -> dict[str, Any]:
    """Return the metadata. YOLOX's exports have none."""
    if spec.style == "yolox":
        return {}
    return {
        "description": f"A synthetic {spec.style} model",
        "stride": spec.head_strides[-1],
        "task": "detect",
        "head": "Detect",
        "batch": 1,
        "imgsz": [*spec.size],
        "names": dict(enumerate(spec.labels)),
        "args": {"batch": 1, "nms": nms, "dynamic": dynamic},
        "channels": 3,
        "end2end": False,
    }


def write_beside_ir(file: Path, spec: Spec) -> None:
    if metadata := describe(spec):
        file.with_name("metadata.yaml").write_text(yaml.safe_dump(metadata, sort_keys=False))


def append_to_tflite(file: Path, spec: Spec) -> None:
    if metadata := describe(spec):
        with zipfile.ZipFile(file, "a") as archive:
            entry = zipfile.ZipInfo("metadata.json")  # with a fixed date
            archive.writestr(entry, json.dumps(metadata), zipfile.ZIP_DEFLATED)
