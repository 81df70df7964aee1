"""What `ssdgate check` and `ssdgate inspect` do, for programs."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ssdgate.base.errors import UsageError
from ssdgate.base.findings import Finding
from ssdgate.gate import child
from ssdgate.release.request import DEFAULT_FUZZ, Request, Target, Task, milliseconds, whole_number
from ssdgate.report.inspection import Inspection
from ssdgate.report.model import Report

__all__ = ["Finding", "Inspection", "Report", "UsageError", "check", "inspect"]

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
) -> Report:
    """A release that fails is a report, not an exception. Misuse raises UsageError."""
    try:
        request = Request(
            paths=_paths(paths),
            images=_path(images),
            annotations=_path(annotations),
            reference=_path(reference),
            baseline=_path(baseline),
            config=_path(config),
            max_latency_ms=None if max_latency_ms is None else milliseconds(str(max_latency_ms)),
            fuzz=whole_number(str(fuzz)),
            seed=whole_number(str(seed)),
            strict=strict,
            base=Path.cwd(),
        )
    except ValueError as error:
        raise UsageError(
            f"max_latency_ms, fuzz and seed take positive numbers, not {error}."
        ) from error
    return child.run_suites([request]).reports[0]


def inspect(*paths: PathLike, targets: Iterable[str] = ()) -> Inspection:
    """`targets` are written as for `--target`: "tflite==2.14", "edgetpu"."""
    # `check` reads models in its child, and need not wait for these imports.
    from ssdgate.gate.inspecting import inspect_release
    from ssdgate.release.opening import open_release

    try:
        parsed = tuple(map(Target.parse, targets))
    except ValueError as error:
        raise UsageError(f"{error}.") from error
    with tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch:
        request = Request(paths=_paths(paths), targets=parsed, base=Path.cwd())
        return inspect_release(open_release(Task(request, scratch=Path(scratch))))


def _paths(paths: tuple[PathLike, ...]) -> tuple[Path, ...]:
    if not paths:
        raise UsageError("Name at least one folder or file.")
    return tuple(map(Path, paths))


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
