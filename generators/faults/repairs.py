"""Runs `fix` on planted faults, and judges each result on the bare runtimes against the oracle."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from generators.faults.catalogue import YOLO_FAULTS
from generators.faults.judgement import remaining_problems
from generators.faults.table import CASES, Case, name_of, request_for, run_cases
from generators.judging import Judge
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.base.findings import Cause
from ssdgate.release.golden import read_manifest
from ssdgate.release.request import Request
from ssdgate.repair import jobs
from ssdgate.repair.session import open_repair_session
from ssdgate.report.repairs import Repairs

# The faults that docs/repairing.md lists as unrepairable. Every other fault, including a
# new one in the catalogue, must be repaired.
_UNREPAIRABLE = {
    Cause.TRAINING_GRAPH,
    Cause.NOT_FROZEN,
    Cause.NOT_A_DETECTOR,
    Cause.VERSION_SKEW,
    Cause.CANNOT_RUN,
    Cause.RESIZE_MODE,
    Cause.CONFIG_MISMATCH,
}
REPAIRABLE = {name_of(case): case for case in CASES if not {*case} <= _UNREPAIRABLE}
_WITH_YOLO = REPAIRABLE | {name_of((name,)): (name,) for name in YOLO_FAULTS}
# Such a file counts as a supporting file unless the request names it.
_NAMED = (Cause.CONVERTER_INPUT,)
_YOLO_SOURCE = "onnx/model.onnx"


@dataclass(frozen=True)
class Result:
    repairs: Repairs  # what `fix` reports, which has no part in the judgement
    problems: list[str]  # empty if the repair is right


def run_repairs(
    models: Sequence[str], seeds: Sequence[int], names: Sequence[str] | None, keep: Path | None
) -> ExitCode:
    """Repair these faults, or all that can be repaired, and print the results."""
    results = run_cases(models, seeds, keep, repair_and_judge, _cases(names))
    for (model, seed, case), result in results.items():
        grade = "right" if not result.problems else "WRONG" if result.repairs.changes else "MISSING"
        actions = ", ".join(dict.fromkeys(change.action for change in result.repairs.changes))
        verdict = f"fix says {result.repairs.verdict}"
        print(f"{model} {seed}  {name_of(case):<36}{grade:<9}{verdict:<23}{actions}")
        for problem in result.problems:
            print(f"  {problem}")
    right = sum(not result.problems for result in results.values())
    print(f"{right} of {len(results)} repairs are right.")
    return ExitCode.PASS if right == len(results) else ExitCode.FAIL


def repair_and_judge(folders: list[Path]) -> list[Result]:
    """Repair each planted release into a folder beside it, and judge what was written."""
    outs = [folder.with_name(f"{folder.name}, repaired") for folder in folders]
    for folder in folders:
        # Users have no goldens, so `fix` must do without them.
        (folder / "golden.json").unlink()
    with open_repair_session() as session:
        work = zip(map(_request, folders), outs, strict=True)
        reports = session.run([jobs.fix(session, request, out) for request, out in work])
    with closing(Judge()) as judge:
        return [
            Result(report, remaining_problems(folder, out, judge))
            for folder, out, report in zip(folders, outs, reports, strict=True)
        ]


def _cases(names: Sequence[str] | None) -> list[Case]:
    if unknown := [name for name in names or () if name not in _WITH_YOLO]:
        choices = ", ".join(map(repr, _WITH_YOLO))
        raise UsageError(f"{unknown[0]!r} is no repairable fault. Choose from {choices}.")
    return [_WITH_YOLO[name] for name in names or _WITH_YOLO]


def _request(folder: Path) -> Request:
    request = replace(request_for(folder, _NAMED), images=folder / "images")
    # Of two files that order their class names differently, only the user knows the right one.
    if Cause.METADATA_MISMATCH in read_manifest(folder).faults and (folder / _YOLO_SOURCE).exists():
        return replace(request, reference=Path(folder.name, _YOLO_SOURCE))
    return request
