"""Draws healthy releases, runs `fix` on each, and reports every property that does not hold."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from generators.variety import properties
from generators.variety.strategies import YOLO_STYLES, Plan, plan_for
from generators.variety.writing import ALONE, WITH_UNRELATED, UnhealthyError, Writer
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.release.request import Request
from ssdgate.repair import jobs
from ssdgate.repair.session import open_repair_session
from ssdgate.report.repairs import Repairs

# Each run of the gate loads every runtime again, so many releases share one run.
_BATCH = 50
# A quantizer now and then really changes a model's detections. Such a release tests nothing here.
_HEALTHY, _MOST_DISCARDED = "the exports are healthy", 0.1

Broken = dict[str, list[str]]  # for each property that does not hold, the evidence


def run_variety(
    seed: int, numbers: Sequence[int], keep: Path | None, *, yolo: bool = False
) -> ExitCode:
    """Check these releases of a seed, and print the results."""
    plans = {number: plan_for(seed, number, yolo=yolo) for number in numbers}
    if keep and (taken := [keep / str(n) for n in numbers if (keep / str(n)).exists()]):
        raise UsageError(f"{taken[0]} exists already. Give --keep a new or empty folder.")
    failures: Counter[str] = Counter()
    failed = discarded = 0
    with closing(Writer()) as writer:
        for start in range(0, len(numbers), _BATCH):
            batch = {number: plans[number] for number in numbers[start : start + _BATCH]}
            with tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch:
                results = check_plans(batch, (keep or Path(scratch)).absolute(), writer)
            for number, broken in results.items():
                print(*_describe(seed, number, plans[number], broken), sep="\n", flush=True)
                if _HEALTHY in broken:
                    discarded += 1
                    del plans[number]
                else:
                    failures.update(broken.keys())
                    failed += bool(broken)
    _print_counts("Variations", Counter(v for plan in plans.values() for v in plan.variations))
    _print_counts("Architectures", Counter(plan.training.style for plan in plans.values()))
    _print_counts("Exports", Counter(name for plan in plans.values() for name in plan.contents))
    _print_counts(
        "Unrelated models", Counter(p.unrelated.kind for p in plans.values() if p.unrelated)
    )
    _print_counts("Broken properties", failures)
    print(f"\n{failed} of {len(plans)} healthy releases broke a property.")
    print(f"{discarded} more were discarded, since a converter did not export them faithfully.")
    too_many = discarded > _MOST_DISCARDED * len(numbers)
    return ExitCode.FAIL if failed or too_many else ExitCode.PASS


def check_plans(plans: Mapping[int, Plan], root: Path, writer: Writer) -> dict[int, Broken]:
    """Write each release into a folder of `root`, and return the properties that it breaks."""
    results: dict[int, Broken] = {}
    for number, plan in plans.items():
        try:
            writer.write(plan, root / str(number))
        except UnhealthyError as error:
            results[number] = {_HEALTHY: [str(error)]}
    healthy = [number for number in plans if number not in results]
    requests = {}
    for number in healthy:
        alone, mixed = root / str(number) / ALONE, root / str(number) / WITH_UNRELATED
        requests[alone] = _request(alone, plans[number].fuzz)
        if plans[number].unrelated:
            requests[mixed] = _request(mixed, fuzz=0)
    reports = _fix(requests)
    for number in healthy:
        results[number] = _broken(plans[number], root / str(number), reports)
    return {number: results[number] for number in plans}


def _fix(requests: Mapping[Path, Request]) -> dict[Path, Repairs | Exception]:
    """Run `fix` on each release. If that crashes, halve the batch to find the one at fault."""
    releases = [*requests]
    try:
        with open_repair_session() as session:
            work = [jobs.fix(session, requests[r], Path(_fixed(r).name)) for r in releases]
            return dict(zip(releases, session.run(work), strict=True))
    except Exception as error:
        if len(releases) <= 1:
            return dict.fromkeys(releases, error)
    for release in releases:
        shutil.rmtree(_fixed(release), ignore_errors=True)
    first, second = ({r: requests[r] for r in releases[start::2]} for start in (0, 1))
    return _fix(first) | _fix(second)


def _request(release: Path, fuzz: int) -> Request:
    paths = (Path(release.name),)
    return Request(paths=paths, images=Path("images"), fuzz=fuzz, base=release.parent)


def _fixed(release: Path) -> Path:
    return release.with_name(f"{release.name}_fixed")


def _broken(plan: Plan, folder: Path, reports: Mapping[Path, Repairs | Exception]) -> Broken:
    release, mixed = folder / ALONE, folder / WITH_UNRELATED
    alone, together = reports[release], reports.get(mixed)
    if isinstance(alone, Exception) or isinstance(together, Exception):
        return {"fix finishes": [repr(r) for r in (alone, together) if isinstance(r, Exception)]}
    evidence = {
        "it passes with no warning": [*properties.false_alarms(alone)],
        "fix changes nothing": [*properties.changes(alone, release, _fixed(release))],
    }
    if plan.unrelated and together:
        effects = properties.effects_of_unrelated(alone, together, plan.unrelated)
        changes = properties.changes(together, mixed, _fixed(mixed))
        evidence["an unrelated model changes no verdict"] = [*effects]
        evidence["fix changes nothing beside an unrelated model"] = [*changes]
    return {name: lines for name, lines in evidence.items() if lines}


def _describe(seed: int, number: int, plan: Plan, broken: Broken) -> Iterator[str]:
    parts = [plan.training.style, ", ".join(plan.variations), ", ".join(plan.contents)]
    if unrelated := plan.unrelated:
        parts.append("beside it: " + " as ".join(filter(None, [unrelated.kind, unrelated.export])))
    status = "DISCARDED" if _HEALTHY in broken else "BROKEN" if broken else "ok"
    yield f"{number:>4} {status:<10}{' | '.join(filter(None, parts))}"
    for name, lines in broken.items():
        yield f"     Not true: {name}."
        yield from (f"       {line}" for line in lines)
    if broken:
        heads = " --heads yolo" if plan.training.style in YOLO_STYLES else ""
        options = f"--seed {seed} --first {number} --count 1{heads} --keep DIR"
        yield f"     Reproduce it: python -m generators variety {options}"


def _print_counts(title: str, counts: Counter[str]) -> None:
    if counts:
        print(f"\n{title}:", *(f"{n:>6}  {name}" for name, n in counts.most_common()), sep="\n")
