"""Decides whether a planted fault is gone from a repaired release, without asking the gate."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from generators.architectures import build_model
from generators.goldens import Examples, make_examples
from generators.judge.comparison import EIGHT_BIT, FLOAT32
from generators.judging import Judge
from generators.side_files import label_map
from generators.specs import SPECS, Spec
from ssdgate.base.findings import Cause
from ssdgate.formats.tflite.file import File
from ssdgate.formats.tflite.metadata import scaling_of, subgraph_metadata
from ssdgate.release.golden import Manifest, read_manifest

_MODEL_SUFFIXES = (".tflite", ".onnx", ".xml", ".pb")
_IN_EIGHT_BITS = ("tflite_uint8", "tflite_dynamic", "with_dummy_ranges", "onnx_yolo_qdq")


def remaining_problems(planted: Path, repaired: Path, judge: Judge) -> list[str]:
    """List what is wrong with `repaired`, which `fix` made of the release in `planted`."""
    if not repaired.is_dir():
        return ["Nothing was written."]
    manifest = read_manifest(planted)
    *healthy, faulty = (export.file for export in manifest.exports)
    problems = [f"{name} is gone." for name in healthy if not (repaired / name).is_file()]

    files = _written_models(planted, repaired)
    # A converter's input cannot be run. It stays in the release, and `fix` adds an export of it.
    if (repaired / faulty).is_file() and Cause.CONVERTER_INPUT not in manifest.faults:
        files.add(repaired / faulty)
    if not files:
        return [*problems, f"No model was written in place of {faulty}."]

    spec = SPECS[manifest.model]
    quantized = (
        manifest.exports[-1].path in _IN_EIGHT_BITS or Cause.NOT_EDGETPU_READY in manifest.faults
    )
    for file in sorted(files):
        # TFLite's outputs are read in TF1's order, as the applications of all these faults do.
        problem = judge.disagreement(
            file,
            _as_a_host_feeds(file, spec) if Cause.HOST_MISMATCH in manifest.faults else spec,
            _examples(manifest.model, manifest.seed),
            EIGHT_BIT if quantized else FLOAT32,
            reads_count=Cause.UNWRITTEN_SLOTS not in manifest.faults,
            allow_class_blind=file.suffix == ".tflite" and Cause.NMS_MODE not in manifest.faults,
        )
        found = [problem] if problem else _hidden_faults_of_file(file, manifest, judge)
        problems += (f"{file.relative_to(repaired).as_posix()}: {text}" for text in found)
    return [*problems, *_hidden_faults_of_release(repaired, manifest)]


def _as_a_host_feeds(file: Path, spec: Spec) -> Spec:
    """Return the spec with the normalization in the file's metadata, which a host library obeys."""
    for image in subgraph_metadata(File(file.read_bytes())).inputs:
        if scaling := scaling_of(image):
            return replace(spec, mean=scaling.mean, std=scaling.std)
    return spec


def _written_models(planted: Path, repaired: Path) -> set[Path]:
    """Return the models that are new or changed. An IR includes the files beside it."""
    written = set()
    for file in (file for file in repaired.rglob("*") if file.is_file()):
        original = planted / file.relative_to(repaired)
        if not original.is_file() or original.read_bytes() != file.read_bytes():
            written.add(file.with_suffix(".xml") if file.suffix == ".bin" else file)
            if file.name == "metadata.yaml":
                written.update(file.parent.glob("*.xml"))
    return {file for file in written if file.suffix in _MODEL_SUFFIXES}


def _hidden_faults_of_file(file: Path, manifest: Manifest, judge: Judge) -> Iterator[str]:
    """Look for the faults that do not change a file's detections."""
    if Cause.UNSAFE_OP in manifest.faults and b"PyFunc" in file.read_bytes():
        yield "It still calls Python."
    if Cause.NOT_EDGETPU_READY in manifest.faults:
        types = {dtype for name, dtype, _ in judge.tflite_operators(file) if "CONV" in name}
        if not types <= {"int8", "uint8"}:
            yield "It still has convolutions in float."
    if Cause.HOST_MISMATCH in manifest.faults:
        if b"TFLITE_METADATA" not in file.read_bytes():
            yield "It still has no metadata."
        elif SPECS[manifest.model].labels not in _packed_lists(file):
            yield "Its metadata lacks the labels."


def _hidden_faults_of_release(repaired: Path, manifest: Manifest) -> Iterator[str]:
    """Look for the faults that are in side files."""
    if Cause.LABEL_MAP in manifest.faults:
        file = repaired / "label_map.pbtxt"
        if not file.is_file() or file.read_text() != label_map(SPECS[manifest.model].labels):
            yield "label_map.pbtxt does not give the model's classes ids from 1."
    if Cause.MO_CONFIG_MISMATCH in manifest.faults and not any(repaired.rglob("*.xml")):
        yield "There is no IR, which the Model Optimizer config was meant to give."


def _packed_lists(file: Path) -> list[list[str]]:
    """Return the lines of each file in the zip archive that follows a TFLite model."""
    if not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        return [archive.read(name).decode().splitlines() for name in archive.namelist()]


@cache
def _examples(model: str, seed: int) -> Examples:
    return make_examples(build_model(SPECS[model], seed))
