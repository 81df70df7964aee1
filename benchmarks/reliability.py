"""Measures how often ssdgate is right over many runs. It needs `tests` on PYTHONPATH."""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ssdgate import api
from ssdgate.base.errors import ExitCode
from ssdgate.gate import synthetic
from ssdgate.release.opening import open_release
from ssdgate.release.request import DEFAULT_FUZZ
from support import cases, mutating
from support.defects import DEFECTS, plant
from support.editing import copy_twice, write_doubled_tflite
from support.running import causes, check_all, findings, request
from support.twins import errors as twin_errors

_RUNS, _SEEDS = 20, 10
_EDITS, _BATCH = 200, 10
_PUBLIC_PAIRS = (
    *("aizoo_face_mask", "coco_ssd_mobilenet_v1_quant"),
    *("face-detection-retail-0004", "st_fpnlite_coco_int8", "ultraface_slim"),
)
_WITH_HEALTHY_RELEASES = ("retrained", "tf2", "pytorch")


def defects(retrained: Path, scratch: Path) -> None:
    """in how many seeds does the default search find each planted defect?"""
    synthetic.generate(release := scratch / "release", paths=["frozen_graph", "tflite_float"])
    reference = release / "tflite" / "model_float.tflite"
    options = {"images": release / "images", "fuzz": DEFAULT_FUZZ, "save_images": scratch}
    for name, defect in DEFECTS.items():
        model = plant(name, release, scratch)
        seeds = {n: request(model, reference=reference, seed=n, **options) for n in range(_SEEDS)}
        failures = [findings(report, "fail", check="fuzz") for report in check_all(seeds).values()]
        found = sum(any(defect.symptom in failure.message for failure in run) for run in failures)
        print(f"{name}: found in {found} of {_SEEDS} seeds", flush=True)


def baseline(retrained: Path, scratch: Path) -> None:
    """does a model with twice the work fail against its baseline, and an equal one pass?"""
    model = retrained / "healthy/tflite/model_float.tflite"
    for name, times in (("twice the work", 2), ("the same work", 1)):
        write_doubled_tflite(model, scratch / name, times=times)
        reports = [api.check(scratch / name, baseline=model, fuzz=0) for _ in range(_RUNS)]
        slow = sum(causes(report) == {"too-slow"} for report in reports)
        passed = sum(report.verdict == "pass" for report in reports)
        print(f"{name}: too slow in {slow} of {_RUNS} runs, passed in {passed}", flush=True)


def healthy(retrained: Path, scratch: Path) -> None:
    """what does --strict fail in each healthy release, under every seed? Two run at once."""
    corpus = retrained.parent
    synthetic.generate(demo := scratch / "demo")
    releases: dict[Path, Path | None] = {demo: None, retrained / "qat": retrained / "images"}
    releases |= {corpus / n / "healthy": corpus / n / "images" for n in _WITH_HEALTHY_RELEASES}

    for name in _PUBLIC_PAIRS:
        releases[corpus / "public/models" / name] = corpus / "public/photos/coco"

    def under_every_seed(release: Path) -> None:
        options = {"images": releases[release], "fuzz": DEFAULT_FUZZ, "strict": True}
        reports = check_all({n: request(release, seed=n, **options) for n in range(_RUNS)})
        said = Counter[tuple[object, ...]]()
        for report in reports.values():
            problems = (f for f in findings(report) if f.outcome != "pass")
            said.update({(f.outcome, f.cause, f.message[:160]) for f in problems})
        passed = sum(report.verdict == "pass" for report in reports.values())
        lines = (f"in {count}: {' '.join(map(str, words))}" for words, count in said.items())
        print(f"{release}: {passed} of {_RUNS} pass", *lines, sep="\n  ", flush=True)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(under_every_seed, releases))


def strangers(retrained: Path, scratch: Path) -> None:
    """how many rows of each corpus's table of cases are right, inconclusive and wrong?"""
    for table in cases.TABLES:
        rows, grades = [*cases.rows(retrained.parent, table, scratch)], Counter[str]()
        results = cases.run_rows(rows, scratch)
        for row in rows:
            code, named, _ = results[row.name]
            grade = "inconclusive" if code == ExitCode.INCONCLUSIVE else "wrong"
            grades["right" if row.is_right(code, named) else grade] += 1
            grades["of the right, inconclusive"] += row.is_right(code, named) and grade != "wrong"
        print(table, len(rows), dict(grades), flush=True)


def edits(retrained: Path, scratch: Path) -> None:
    """is each random edit of one class, feature map or constant caught, and no unedited file?"""
    corpus, causes_by_edit = retrained.parent, Counter[str]()

    def batch(start: int) -> dict[str, Any]:
        numbers = range(start, start + _BATCH)
        return dict(check_all(dict(mutating.edited(corpus, scratch, n) for n in numbers)))

    for name, report in check_all(dict(mutating.unedited(corpus, scratch))).items():
        print(f"unedited {name}: {report.verdict}", flush=True)
    with ThreadPoolExecutor(2) as threads:
        for reports in threads.map(batch, range(0, _EDITS, _BATCH)):
            for name, report in reports.items():
                named = ", ".join(sorted(causes(report))) or "MISSED"
                causes_by_edit[f"{name.split()[1]}: {named}"] += 1
                if report.verdict != "fail":
                    print(f"missed {name}", flush=True)
    print(*(f"{count:4} {row}" for row, count in sorted(causes_by_edit.items())), sep="\n")


def copies(retrained: Path, scratch: Path) -> None:
    """is each healthy file inconclusive beside a copy of itself?"""
    corpus, requests = retrained.parent, dict[Path, Any]()
    synthetic.generate(generated := scratch / "generated", paths=["*"])
    releases = {generated: generated / "images", retrained / "qat": retrained / "images"}
    releases |= {corpus / n / "healthy": corpus / n / "images" for n in _WITH_HEALTHY_RELEASES}
    published = [*corpus.glob("public/models/*/"), *corpus.glob("published/*/*.tflite")]
    published += [corpus / "published/omz2021_face"]
    releases |= dict.fromkeys(published, corpus / "public/photos/coco")
    for release, images in releases.items():
        for export in (e for e in open_release(request(release)).exports if e.runtime):
            folder = copy_twice(export.model.path, scratch / str(len(requests)))
            requests[export.model.path] = request(folder, images=images)
    reports = check_all(requests)
    for path, report in reports.items():
        if report.verdict != "inconclusive":
            print(f"{path}: {report.verdict}", *causes(report))
    print(Counter(str(report.verdict) for report in reports.values()))


def twins(retrained: Path, scratch: Path) -> None:
    """how far are each healthy file and its dequantized model from the float model?"""
    for name, errors in twin_errors(retrained.parent):
        print(*(f"{error:.4f}" for error in errors), name, flush=True)


if __name__ == "__main__":
    functions = defects, baseline, healthy, edits, copies, twins, strangers
    runs = {run.__name__: run for run in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    questions = "; ".join(f"{name}: {run.__doc__}" for name, run in runs.items())
    parser.add_argument("names", nargs="+", choices=runs, help=questions)
    options = parser.parse_args()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            runs[name](options.corpus.resolve() / "retrained", Path(folder))
