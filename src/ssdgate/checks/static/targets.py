"""A release against each `--target`, and against its Model Optimizer configs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.version import Version

from ssdgate.base.findings import Cause, Judgement, fails, inconclusive, passes
from ssdgate.base.remedies import DropAttributes, Remedy, UpgradeRuntime
from ssdgate.formats.mo_config import check_mo_config, is_cut_by_mo_configs
from ssdgate.formats.op_table import IGNORES_UNKNOWN_ATTRIBUTES, Table
from ssdgate.formats.opencv import target as opencv
from ssdgate.formats.registry import hosts
from ssdgate.release.release import Export, Release
from ssdgate.release.request import Target

_LISTED = 12


def check_targets(release: Release) -> Iterator[Judgement]:
    exports = {export.name: export for export in release.all_exports}
    for target in release.targets:
        found = [replace(judgement, about=name) for name, judgement in _check(target, exports)]
        fix = "Give a valid file of that runtime's format, or drop the target."
        yield from found or [inconclusive(f"No model could be checked against {target}.", fix)]


def _check(target: Target, exports: dict[str, Export]) -> Iterator[tuple[str, Judgement]]:
    if target.name == opencv.NAME and target.version:
        usable = {name: e for name, e in exports.items() if e.model.format in opencv.FORMATS}
        for name, export in (usable or exports).items():
            if _can_be_judged(export):
                yield name, opencv.judge(export.model, target.version)
        return
    if (host := hosts().get(target.name)) is None:
        for name, export in exports.items():
            if export.runtime and export.runtime.name == target.name:
                yield name, check_version(export, target)
        return
    # If no file has the target's format, the target judges them all and says how to convert one.
    candidates = {name: e for name, e in exports.items() if host in e.model.file_format.hosts}
    for name, export in (candidates or exports).items():
        if _can_be_judged(export):
            model = export.model
            yield name, host.judge(model, export.spec.scaling if model.detector else None)


def _can_be_judged(export: Export) -> bool:
    """Return False for a damaged file, which has a finding of its own."""
    return export.model.problem is None or export.model.problem.cause is Cause.CANNOT_RUN


def check_mo_configs(release: Release) -> Iterator[Judgement]:
    graphs = (e for e in release.exports if is_cut_by_mo_configs(e.model) and e.runtime)
    graph = next(graphs, None)
    for name, config in release.mo_configs.items():
        if graph:
            size = graph.spec.size.value
            yield check_mo_config(name, config, graph.model.path, graph.name, size)
        else:
            message = "It was not checked: there is no frozen graph to compare it with."
            yield inconclusive(message, "Give the frozen graph too.", about=name)


def oldest_release(export: Export) -> str | None:
    """Return the oldest release of its runtime that has everything the export needs."""
    table, needs = _table_and_needs(export)
    return next((r for r in table.added if not _lacking(table, needs, Version(r))), None)


def describe_oldest(export: Export) -> str | None:
    runtime = export.runtime
    if runtime is None or runtime.op_table is None:
        return None
    oldest, releases = oldest_release(export), [*runtime.op_table().added]
    if oldest is None:
        return f"no {runtime.name} up to {releases[-1]} has all that it needs"
    return f"{runtime.name} {oldest}{' or older' if oldest == releases[0] else ''}"


def check_version(export: Export, target: Target) -> Judgement:
    (table, needs), runtime = _table_and_needs(export), export.runtime
    assert target.version and runtime  # noqa: PT018
    wanted, first = Version(target.version), Version(next(iter(table.added)))
    lacking = _lacking(table, needs, max(wanted, first))
    if runtime.lacked_before and wanted < Version(runtime.lacked_before[0]):
        lacking = lacking or [runtime.lacked_before[1]]
    if not lacking and wanted < first:
        message = f"It was not checked against {target}: the tables start at {first}."
        return inconclusive(message, f"Run it there, with --runtime {target.name}=PYTHON.")
    newest = Version([*table.added][-1])
    if lacking and wanted > newest:
        message = f"It was not checked against {target}: the tables end at {newest}, which lacks "
        message += f"{', '.join(lacking[:_LISTED])}."
        return inconclusive(message, f"Run it there, with --runtime {target.name}=PYTHON.")
    if not lacking:
        return passes(f"{target} has all that it needs.")

    named = [_worded(feature, table.since, first) for feature in lacking[:_LISTED]]
    more = f" and {len(lacking) - _LISTED} more" if len(lacking) > _LISTED else ""
    fixes: list[Remedy | str] = [runtime.converting_for.format(target.version)]
    if oldest := oldest_release(export):
        fixes.insert(0, UpgradeRuntime(runtime.name, oldest))
    if all(needs.get(feature) for feature in lacking):
        fixes.insert(0, DropAttributes(tuple(lacking)))
    others = (fix if isinstance(fix, str) else export.word(fix) for fix in fixes[1:])
    also = " ".join(f"Or {other[0].lower()}{other[1:]}" for other in others)
    message = f"{target} lacks {', '.join(named)}{more}."
    return fails(message, fixes[0], Cause.VERSION_SKEW, also=also)


def _table_and_needs(export: Export) -> tuple[Table, Mapping[str, bool]]:
    runtime, detector = export.runtime, export.detector
    assert runtime
    return runtime.op_table() if runtime.op_table else Table({}, {}), detector.needs


def _lacking(table: Table, needs: Mapping[str, bool], release: Version) -> list[str]:
    has = table.features_of(release)
    # Ignoring an attribute is harmless only if it holds its default.
    lenient = IGNORES_UNKNOWN_ATTRIBUTES in has
    lacking = {f for f, spare in needs.items() if f not in has and not (spare and lenient)}
    unimplied = (f for f in lacking if "." not in f or f.partition(".")[0] not in lacking)
    return sorted(unimplied, key=lambda feature: ("." in feature, feature))


def _worded(feature: str, since: Mapping[str, str], first: Version) -> str:
    op, _, attribute = feature.partition(".")
    words = f"the attribute {attribute} of {op}" if attribute else feature
    if not attribute and " version " not in feature:
        words = " version ".join(feature.rsplit(" ", 1))
    known = feature in since and Version(since[feature]) > first
    return f"{words} (from {since[feature]})" if known else words
