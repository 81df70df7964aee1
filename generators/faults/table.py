"""Plants every fault in several models, checks each release, and prints a table of the results."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TypeVar

from generators.faults.catalogue import FAULTS, faults_for, recipe_for
from generators.faults.recipe import plant
from generators.paths import PATHS, reference_path
from generators.release import export, start_converter, write_manifest, write_release
from generators.specs import SPECS
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.base.findings import Cause, Finding, Outcome
from ssdgate.gate import child
from ssdgate.release.golden import read_manifest
from ssdgate.release.request import Request
from ssdgate.report.model import Report

Case = tuple[str, ...]  # the causes planted; none for the healthy release
T = TypeVar("T")

_PAIRS = (
    (Cause.DUMMY_RANGES, Cause.UNWRITTEN_SLOTS),
    (Cause.NORMALIZATION, Cause.CHANNEL_ORDER),
    (Cause.NORMALIZATION, Cause.BOX_CODER),
    (Cause.CHANNEL_ORDER, Cause.ANCHORS),
    (Cause.CHANNEL_ORDER, Cause.WEIGHTS_DIFFER),
    (Cause.ANCHORS, Cause.BOX_CODER),
    (Cause.WEIGHTS_DIFFER, Cause.SCORE_CONVERTER),
    (Cause.INPUT_RANGE, Cause.DETECTION_CAP),
    (Cause.BOX_CODER, Cause.SCORE_THRESHOLD),
    (Cause.OUTPUT_ORDER, Cause.WEIGHTS_DIFFER),
)
CASES: tuple[Case, ...] = ((), *((cause,) for cause in FAULTS), *_PAIRS)  # of the SSDs
_HEALTHY = (
    "tflite_float",
    "tflite_uint8",
    "tflite_dynamic",
    "tflite_tf2_float",
    "ir_detection_output",
    "onnx_float",
    "onnx_yolo_nms",
    "onnx_yolo_qdq",
    "ir_yolo",
)
_GRADES = ("right", "unnamed", "wrong", "missed")
_PROCESSES = 2


def cases_for(model: str) -> list[Case]:
    """Return the healthy case, each fault that this model can have, and some pairs of them."""
    faults = faults_for(SPECS[model])
    return [(), *((name,) for name in faults), *(p for p in _PAIRS if {*p} <= faults.keys())]


def run_cases(
    models: Sequence[str],
    seeds: Sequence[int],
    keep: Path | None,
    judge: Callable[[list[Path]], list[T]],
    cases: Collection[Case] | None = None,
) -> dict[tuple[str, int, Case], T]:
    """Plant and judge each case. `judge` gets many releases at once, so each runtime loads once."""
    work = [
        (model, seed, case)
        for model, seed in product(models, seeds)
        for case in cases_for(model)
        if cases is None or case in cases
    ]
    if not work:
        raise UsageError("None of these models can have any of these faults.")
    size = -(-len(work) // _PROCESSES)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        root = (keep or Path(scratch)).absolute()
        batches = [work[start : start + size] for start in range(0, len(work), size)]
        results = threads.map(lambda batch: judge(plant_releases(root, batch)), batches)
        return dict(zip(work, (result for batch in results for result in batch), strict=True))


def gate(folders: list[Path]) -> list[Report]:
    requests = [request_for(folder, [Cause.NOT_A_DETECTOR]) for folder in folders]
    return child.run_suites(requests).reports


def request_for(folder: Path, named_for: Collection[Cause]) -> Request:
    """Return the request for a release. With a fault in `named_for`, it also names the files.

    A classifier that is merely found beside a detector is ignored, and is not a fault.
    """
    manifest = read_manifest(folder)
    files = [e.file for e in manifest.exports] if {*manifest.faults} & {*named_for} else []
    paths = (Path(folder.name), *(Path(folder.name, file) for file in files))
    return Request(paths=paths, base=folder.parent, fuzz=0)


def run_table(models: Sequence[str], seeds: Sequence[int], keep: Path | None) -> ExitCode:
    grades = {case: Counter[str]() for model in models for case in cases_for(model)}
    for (model, seed, case), report in run_cases(models, seeds, keep, gate).items():
        grades[case][grade := _grade(model, case, report)] += 1
        if grade != "right":
            print(f"{model}, seed {seed}, {name_of(case)}: {grade}")
            print(*(f"  {f}" for f in report.findings if f.outcome is not Outcome.PASS), sep="\n")
    total = sum((counts for case, counts in grades.items() if case), Counter[str]())
    print(f"{', '.join(models)}; seeds {', '.join(map(str, seeds))}")
    print(f"{'planted':<40}" + "".join(f"{grade:>9}" for grade in _GRADES))
    for name, counts in (
        *((name_of(case), c) for case, c in grades.items()),
        ("all faults", total),
    ):
        print(f"{name:<40}" + "".join(f"{counts[grade]:>9}" for grade in _GRADES))
    return verdict(grades.values())


def verdict(grades: Iterable[Counter[str]]) -> ExitCode:
    """Return PASS only if every case is graded right."""
    right = all(counts["right"] == counts.total() for counts in grades)
    return ExitCode.PASS if right else ExitCode.FAIL


def name_of(case: Case) -> str:
    return " + ".join(case) or "healthy"


def plant_releases(root: Path, work: Sequence[tuple[str, int, Case]]) -> list[Path]:
    """Write a release under `root` for each model, seed and case, and return their folders."""
    folders, sources = [], {}
    with closing(start_converter()) as converter, tempfile.TemporaryDirectory() as scratch:
        for model, seed, case in work:
            base, folder = (
                Path(scratch, f"{model}-{seed}"),
                root / f"{model}-{seed}" / name_of(case),
            )
            spec = SPECS[model]
            if base not in sources:
                sources[base] = write_release(base, spec, seed, [reference_path(spec)], converter)
            source = sources[base]
            shutil.copytree(base, folder)
            if case:
                plant(folder, source, recipe_for(case, spec), converter)
                if Cause.TRACED_CONSTANT in case:
                    # A repair needs a source with PyTorch's inputs and outputs, unlike the graph's.
                    healthy = replace(PATHS["onnx_float"], file="sound.onnx")
                    export(folder, healthy, source.job(folder), converter, source.manifest.versions)
            else:
                job, manifest = source.job(folder), source.manifest
                more = (
                    export(folder, PATHS[name], job, converter, manifest.versions)
                    for name in _HEALTHY
                    if PATHS[name].can_export(spec)
                )
                write_manifest(folder, manifest, exports=(*manifest.exports, *more))
            folders.append(folder)
    return folders


def _lacks_evidence(finding: Finding) -> bool:
    """Return whether a finding claims that a change helped, although its figures do not show it."""
    before, limit, after = finding.measured or 0, finding.limit or 0, finding.after
    return after is not None and not (before > limit and after <= max(limit, before / 2))


def _grade(model: str, case: Case, report: Report) -> str:
    if not case:
        return "right" if report.verdict == "pass" else "wrong"
    faults = faults_for(SPECS[model])
    expected = faults[case[0]].outcome
    raised = [f for f in report.findings if f.outcome in (expected, Outcome.FAIL)]
    named = {finding.cause for finding in raised}
    planted = {faults[name].cause or name for name in case}
    if any(map(_lacks_evidence, raised)) or named - {*planted, Cause.UNEXPLAINED, None}:
        return "wrong"
    return "missed" if not raised else "right" if named == planted else "unnamed"
