"""Writes a kit for an application: test images, and source code with vectors that test it."""

import contextlib
import re
import runpy
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ssdgate.application.test_images import write_test_images
from ssdgate.base.errors import CannotError, UsageError
from ssdgate.base.findings import ModelError
from ssdgate.base.process import ChildProcess
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.session import Session
from ssdgate.graph.io_spec import Sourced
from ssdgate.heads.head import Decoder
from ssdgate.release.release import Export
from ssdgate.release.request import Task
from ssdgate.report.code import vectors as vector_files
from ssdgate.report.code.languages import DTYPES, LANGUAGES
from ssdgate.report.code.source import SourceCode, hints_for, stored_as
from ssdgate.report.code.vectors import Vector
from ssdgate.report.kit import Code, Kit

_PICTURES = 8  # from which those of the vectors are chosen
_CHECK_SECONDS = 120


def write_kit(task: Task, languages: Sequence[str], folder: Path, out: Path) -> Kit:
    """Write the kit to `folder`. The result names each file as it will be under `out`."""
    if unknown := [name for name in languages if name not in LANGUAGES]:
        raise UsageError(f"--language takes one of {', '.join(LANGUAGES)}, not {unknown[0]!r}.")
    with contextlib.closing(Session([task])) as session:
        evaluation, *others = session.evaluations
        if others:
            first, second = (each.release.exports[0].name for each in session.evaluations[:2])
            raise UsageError(f"{first} and {second} are different models. Name only one of them.")
        # A file that is run on several runtimes gets its code once.
        cases = [*{case.export.name: case for case in reversed(evaluation.cases)}.values()][::-1]
        if not any(case.subject.readable for case in cases):
            refused = (Code(artifact=case.name, problem=_worded(case.problem)) for case in cases)
            return Kit(verdict="fail", code=tuple(refused))
        code = []
        if languages:
            evaluation.prepare(evaluation.cases)
            for case, name in zip(cases, _folder_names([c.export for c in cases]), strict=True):
                code.append(_try_code(case, languages, folder / name, out / name))
            if all(each.problem for each in code):
                return Kit(verdict="fail", code=tuple(code))
        images = write_test_images(evaluation.release, folder / "images")
    return Kit(
        verdict="fail" if any(each.problem for each in code) else "pass",
        images=tuple(out / image.relative_to(folder) for image in images),
        code=tuple(code),
    )


def _folder_names(exports: Sequence[Export]) -> list[str]:
    """Return a folder for the code of each export. A single export needs none."""
    names: list[str] = []
    for export in exports:
        name = re.sub(r"[^\w-]+", "_", export.short_name).strip("_")[-100:]
        names.append(f"{name}_{len(names)}" if name.lower() in map(str.lower, names) else name)
    return names if names[1:] else [""]


def _try_code(case: Case, languages: Sequence[str], folder: Path, out: Path) -> Code:
    try:
        guesses, detections = _write_code(case, languages, folder)
    except (CannotError, ModelError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        return Code(artifact=case.export.name, problem=_worded(error))
    files = {name: out / name / LANGUAGES[name].detector for name in languages}
    return Code(
        artifact=case.export.name, files=files, guesses=tuple(guesses), detections=detections
    )


def _worded(error: Exception | None) -> str:
    return f"{error} {error.finding('').fix}" if isinstance(error, ModelError) else str(error)


def _write_code(case: Case, languages: Sequence[str], folder: Path) -> tuple[list[str], int]:
    """Write one model's code and vectors. Return its guesses, and the number of detections."""
    _require_support(case)
    _leave_out_the_background(case)
    vectors = vector_files.make_vectors(case.subject, case.images.take(_PICTURES))
    source = _source(case, vectors)
    values = {
        "script": False,
        "vectors": vectors,
        "tolerance": vector_files.TOLERANCE,
        "input_tolerance": vector_files.input_tolerance(source.export.spec),
    }
    for name in {"python", *languages}:
        language = LANGUAGES[name]
        (folder / name).mkdir(parents=True)
        for file in (language.detector, language.checker):
            (folder / name / file).write_text(source.render(language, file, **values), "ascii")
    detections = _prove(source, vectors, folder)
    if "python" not in languages:
        shutil.rmtree(folder / "python")
    return source.guesses, detections


def _require_support(case: Case) -> None:
    if case.problem:
        raise case.problem
    if case.export.detector.head.unknown_outputs:
        raise CannotError(
            "Its outputs are in a layout that ssdgate cannot decode. If it is an SSD or a YOLO, "
            f"declare its head in {CONFIG_NAME}. `ssdgate inspect` prints code that feeds it."
        )
    if case.export.spec.input.encoding:
        raise CannotError(
            "It takes an encoded image file, not pixels. `ssdgate inspect` prints Python for it."
        )


def _leave_out_the_background(case: Case) -> None:
    """Skip the first column of raw scores if the labels name only the others.

    The code would otherwise give each class the name of the next one.
    """
    subject, head = case.subject, case.export.detector.head
    if head.outputs or head.classes or case.export.declared.background is not None:
        return
    raw = subject.predict_one(case.images.first).raw
    if raw is None or raw.candidates.scores.shape[1] != raw.columns:
        return
    counts = (raw.columns - 1, raw.columns)
    fits = [max(case.release.class_names(count), default=-2) + 1 == count for count in counts]
    if fits == [True, False]:
        subject.reader.shared_decoder = replace(_decoder(case), classes=raw.columns - 1)


def _decoder(case: Case) -> Decoder:
    return case.subject.shared_decoder or Decoder(None, None, None, Precision.FLOAT32)


def _source(case: Case, vectors: Sequence[Vector]) -> SourceCode:
    """Describe the model with what its runs showed: its decoder, units and types of output."""
    subject, export, head = case.subject, case.export, case.export.detector.head
    units, shown = subject.box_units, subject.reader.units.of_candidates
    if shown and not head.outputs:
        units = Sourced(shown, "the size of the numbers that it returns")
    spec = replace(export.spec, box_units=units)
    hints = replace(
        hints_for(export, case.release), shared=_decoder(case), sample=vectors[0].prediction.raw
    )
    decoding, arrays = head.describe(spec, hints), vectors[0].outputs
    outputs = {
        role: replace(tensor, dtype=arrays[role].dtype.name)
        for role, tensor in head.returned.items()
        if any(piece.output == role for piece in decoding.pieces)
    }
    for tensor in (spec.input.tensor, *outputs.values()):
        if stored_as(tensor.dtype) not in DTYPES:
            raise CannotError(f"{tensor.label} is {tensor.dtype}. Export it with another type.")
    return SourceCode(replace(export, spec=spec), decoding, outputs, _labels(case))


def _labels(case: Case) -> Mapping[int, str]:
    """Return its class names, without what C strings and UTF-8 cannot hold."""
    return {
        number: name.replace("\0", " ").encode(errors="replace").decode()
        for number, name in case.class_names.items()
    }


def _prove(source: SourceCode, vectors: Sequence[Vector], folder: Path) -> int:
    """Write the vectors, and return how many detections they hold.

    Raises `CannotError` unless the Python code reproduces them.
    """
    python, total = LANGUAGES["python"], 0
    decode = runpy.run_path(str(folder / "python" / python.detector))["decode"]
    try:
        for vector in vectors:
            own = folder / "vectors" / vector.name
            total += vector_files.write_vector(vector, source, own, decode)
    except (ValueError, IndexError) as error:  # as when its anchors change with the image's size
        problem: str | None = str(error)
    else:
        command = [sys.executable, "-B", str(folder / "python" / python.checker)]
        with contextlib.closing(ChildProcess(command)) as child:
            status, output = child.wait(_CHECK_SECONDS)
            lines = [line for line in output.decode().splitlines() if not line.startswith("PASS")]
            problem = "; ".join(lines or child.log().splitlines()[-1:]) if status else None
    if problem is not None:
        raise CannotError(
            f"The code would not read its outputs as ssdgate does ({problem}). Export it with a "
            "fixed input size, or with its own NMS."
        )
    return total
