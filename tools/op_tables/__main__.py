"""`python -m tools.op_tables DIR [PACKAGE]` rewrites the tables. DIR caches the probes' results."""

import json
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from ssdgate.formats.op_table import IGNORES_UNKNOWN_ATTRIBUTES, file_of
from tools.op_tables.asking import ask
from tools.op_tables.releases import RELEASES

# No release has this operator. TensorFlow 1.9 and 1.10 accept even it, so they are left out.
_UNRELEASED = "ABS 19"


def main(answers_folder: Path, packages: list[str]) -> None:
    releases = [release for release in RELEASES if release.package in packages or not packages]
    answers_folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(2) as threads:
        replies = threads.map(partial(ask, answers=answers_folder), releases)
        answers = dict(zip(releases, replies, strict=True))
    for runtime in ("tflite", "openvino", "onnx"):
        asked = {r.version: {*facts[runtime]} for r, facts in answers.items() if runtime in facts}
        if known := {v: has for v, has in asked.items() if has and _UNRELEASED not in has}:
            _write(runtime, known)
    if graphs := {r.version: answer for r, answer in answers.items() if "ops" in answer}:
        _write_tensorflow(graphs)


def _write_tensorflow(graphs: Mapping[str, Any]) -> None:
    *_, newest = graphs.values()
    families: dict[str, list[str]] = {}
    for op, family in sorted(newest["families"].items()):
        if op in newest["ops"]:
            families.setdefault(family, []).append(op)
    # A default matters only for an attribute that was added later than its operator.
    defaults = {
        f"{op}.{name}": default
        for op, attributes in sorted(newest["ops"].items())
        for name, default in attributes.items()
        if default is not None
        and any(name not in older["ops"].get(op, attributes) for older in graphs.values())
    }
    supported = {version: _graph_features(answer) for version, answer in graphs.items()}
    _write("tensorflow", supported, families=families, defaults=defaults)


def _graph_features(answer: Any) -> set[str]:
    ops = answer["ops"]
    lenient = [IGNORES_UNKNOWN_ATTRIBUTES] if answer["ignores_unknown_attributes"] else []
    return {*ops, *(f"{op}.{name}" for op in ops for name in ops[op]), *lenient}


def _write(runtime: str, supported: Mapping[str, set[str]], **more: Mapping[str, Any]) -> None:
    """Write a table as the features that each release added and removed."""
    added, removed, before = {}, {}, set[str]()
    for release, features in supported.items():
        added[release], removed[release] = sorted(features - before), sorted(before - features)
        before = features
    sections = (
        f'"{name}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for name, rows in {"added": added, "removed": removed, **more}.items()
    )
    file_of(runtime).write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
