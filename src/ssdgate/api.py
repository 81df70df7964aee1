"""The commands `check`, `inspect`, `fix`, `export` and `kit`, as functions.

Each keyword argument is the command-line option of that name. A release that fails gives a report,
not an exception. Misuse raises `UsageError`.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, get_args

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Finding
from ssdgate.base.paths import real
from ssdgate.base.wording import printable
from ssdgate.gate.child import OnProgress, Results, open_runner, run_suites
from ssdgate.gate.options import REPORT_FORMS, request_from_keywords
from ssdgate.release.request import DEFAULT_FUZZ, Request, Task
from ssdgate.report import files
from ssdgate.report.inspection import Inspection
from ssdgate.report.junit import as_junit
from ssdgate.report.kit import Kit
from ssdgate.report.model import Report
from ssdgate.report.repairs import Best, Repairs

__all__ = [
    "Finding",
    "Inspection",
    "Kit",
    "Repairs",
    "Report",
    "UsageError",
    "check",
    "export",
    "fix",
    "inspect",
    "kit",
]

PathLike = str | os.PathLike[str]


def check(
    *paths: PathLike,
    images: PathLike | None = None,
    annotations: PathLike | None = None,
    reference: PathLike | None = None,
    baseline: PathLike | None = None,
    config: PathLike | None = None,
    max_latency_ms: float | None = None,
    fuzz: int = DEFAULT_FUZZ,
    seed: int = 0,
    strict: bool = False,
    replay: PathLike | None = None,
    save_images: PathLike | None = None,
    runtimes: Iterable[str] = (),
    json: PathLike | None = None,
    html: PathLike | None = None,
    markdown: PathLike | None = None,
    junit: PathLike | None = None,
    verbose: bool = False,
    on_progress: OnProgress | None = None,
    app: str | None = None,
    detections: PathLike | None = None,
    max_map_drop: float | None = None,
) -> Report:
    """Check that the exports of a release are valid and agree with each other."""
    options = {**locals()}
    request = request_from_keywords(options)
    report_files = _prepare_report_files(options, request)
    results = run_suites([request], on_progress)
    _write_outputs(report_files, results.reports[0], results, verbose=verbose)
    return results.reports[0]


def inspect(
    *paths: PathLike, targets: Iterable[str] = (), json: PathLike | None = None
) -> Inspection:
    """Describe each file without running it. A target is such as "tflite==2.14" or "edgetpu"."""
    request = request_from_keywords({"paths": paths, "targets": targets})
    # Imported here and below, so that `check` starts its child without waiting for NumPy.
    from ssdgate.gate.inspecting import inspect_release
    from ssdgate.release.opening import open_release

    report_files = _prepare_report_files({"json": json}, request)
    with tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch:
        inspection = inspect_release(open_release(Task(request, scratch=Path(scratch))))
    for path in report_files.values():
        files.write_json(path, inspection)
    return inspection


def fix(
    *paths: PathLike,
    out: PathLike,
    targets: Iterable[str] = (),
    images: PathLike | None = None,
    annotations: PathLike | None = None,
    reference: PathLike | None = None,
    baseline: PathLike | None = None,
    config: PathLike | None = None,
    max_latency_ms: float | None = None,
    fuzz: int = DEFAULT_FUZZ,
    seed: int = 0,
    strict: bool = False,
    replay: PathLike | None = None,
    save_images: PathLike | None = None,
    runtimes: Iterable[str] = (),
    json: PathLike | None = None,
    html: PathLike | None = None,
    markdown: PathLike | None = None,
    junit: PathLike | None = None,
    verbose: bool = False,
    on_progress: OnProgress | None = None,
    app: str | None = None,
    detections: PathLike | None = None,
    max_map_drop: float | None = None,
) -> Repairs:
    """Write a repaired copy of a release to the new or empty folder `out`, and check it."""
    options = {**locals()}
    with _repair_session(request_from_keywords(options), options) as run:
        from ssdgate.repair import jobs

        return run(jobs.fix)


def export(
    *paths: PathLike,
    out: PathLike,
    to: str | Iterable[str] = (),
    targets: Iterable[str] = (),
    images: PathLike | None = None,
    runtimes: Iterable[str] = (),
    json: PathLike | None = None,
    html: PathLike | None = None,
    on_progress: OnProgress | None = None,
    annotations: PathLike | None = None,
    max_map_drop: float | None = None,
    best: Best | None = None,
    size: str | None = None,
    config: PathLike | None = None,
) -> Repairs:
    """Write new exports of a model to `out`, and check them. `to` defaults to what targets take.

    With `best`, only the smallest or the fastest file within `max_map_drop` is written. `size`,
    as in "320x240", is the width and height for a source that has no fixed size.
    """
    options = {**locals()}
    from ssdgate.formats.registry import kinds
    from ssdgate.gate.target_kinds import kinds_for_targets
    from ssdgate.repair import jobs, search

    request = request_from_keywords(options)
    if best not in (None, *get_args(Best)):
        raise UsageError(f"--best takes {' or '.join(get_args(Best))}, not {best!r}.")
    wanted = [*dict.fromkeys([to] if isinstance(to, str) else to)]
    wanted = wanted if wanted or best else kinds_for_targets(request)
    if not (wanted or best) or not kinds().keys() >= {*wanted}:
        unknown = (f"{kind!r} is not a kind of file. " for kind in wanted if kind not in kinds())
        raise UsageError(f"{next(unknown, '')}Give --to one of {', '.join(kinds())}.")
    if best:
        steps = search.Steps(on_progress)
        job = partial(search.export_best, wanted=wanted, best=best, steps=steps, size=size)
        options["on_progress"] = steps
    else:
        job = partial(jobs.export, wanted=wanted, size=size)
    with _repair_session(request, options) as run:
        return run(job)


def kit(
    *paths: PathLike,
    out: PathLike,
    language: str | Iterable[str] = (),
    images: PathLike | None = None,
    config: PathLike | None = None,
    runtimes: Iterable[str] = (),
) -> Kit:
    """Write test images for an application to `out`, and code for each model in each language."""
    request = request_from_keywords({**locals()})
    from ssdgate.gate.kit import write_kit
    from ssdgate.repair.destination import claim

    wanted = [*dict.fromkeys([language] if isinstance(language, str) else language)]
    with claim(Path(out)) as destination, tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch:
        folder = Path(scratch, "kit")
        written = write_kit(Task(request, scratch=Path(scratch)), wanted, folder, Path(out))
        if written.images:
            destination.publish(folder)
    return written


@contextmanager
def _repair_session(
    request: Request, options: Mapping[str, Any]
) -> Iterator[Callable[[Callable[..., Any]], Repairs]]:
    """Start the runtimes, and yield a function that runs a job and writes its reports."""
    from ssdgate.repair.destination import require_empty

    require_empty(out := Path(options["out"]))
    for path in filter(None, map(options.get, (*REPORT_FORMS, "junit", "save_images"))):
        if real(path).is_relative_to(real(out)):
            raise UsageError(f"{path} lies in --out, which is only for the release. Move it.")
    report_files = _prepare_report_files(options, request)

    def run(job: Callable[..., Any]) -> Repairs:
        from ssdgate.repair.session import RepairSession

        with closing(RepairSession(runner)) as session:
            repairs: Repairs = session.run([job(session, request, out=out)])[0]
        _write_outputs(
            report_files, repairs, session.last_run, verbose=options.get("verbose", False)
        )
        return repairs

    with open_runner(options["on_progress"]) as runner:
        runner.warm_up(request)
        yield run


def _prepare_report_files(options: Mapping[str, Any], request: Request) -> dict[str, Path]:
    """Return the report files by their form, after removing any that an earlier run left."""
    wanted = {form: Path(options[form]) for form in (*REPORT_FORMS, "junit") if options.get(form)}
    inputs = (request.annotations, request.reference, request.baseline, request.config)
    files.require_distinct(wanted)
    for path in wanted.values():
        files.clear(path, (*request.paths, *inputs))
    return wanted


def _write_outputs(
    report_files: Mapping[str, Path], report: Report, results: Results, *, verbose: bool
) -> None:
    if verbose:
        print(*map(printable, results.log.splitlines()), sep="\n", file=sys.stderr)
    for form, path in report_files.items():
        if form == "junit":
            files.write(path, as_junit(report) if isinstance(report, Repairs) else results.junit)
        else:
            files.write_report(path, form, report, results.exhibits)
