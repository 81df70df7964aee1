"""The operators, attributes and versions that one release of a runtime lacks."""

from collections.abc import Mapping

from packaging.version import Version

from ssdgate.base.findings import Cause, Judgement, doubts, fails, passes
from ssdgate.base.remedies import DropAttributes, Remedy, UpgradeRuntime
from ssdgate.formats.backend import Artifact
from ssdgate.formats.op_table import IGNORES_UNKNOWN_ATTRIBUTES, Table
from ssdgate.release.request import Platform

_LISTED = 12


def oldest_release(artifact: Artifact) -> str | None:
    """The oldest one in its runtime's table that lacks nothing."""
    table, needs = _table_and_needs(artifact)
    return next((r for r in table.added if not _lacking(table, needs, Version(r))), None)


def describe_oldest(artifact: Artifact) -> str | None:
    runtime = artifact.runtime
    if runtime is None or runtime.table is None:
        return None
    oldest, releases = oldest_release(artifact), [*runtime.table().added]
    if oldest is None:
        return f"no {runtime.name} up to {releases[-1]} has all that it needs"
    return f"{runtime.name} {oldest}{' or older' if oldest == releases[0] else ''}"


def check_version(artifact: Artifact, platform: Platform) -> Judgement:
    (table, needs), runtime = _table_and_needs(artifact), artifact.runtime
    assert platform.version and runtime  # noqa: PT018
    wanted, first = Version(platform.version), Version(next(iter(table.added)))
    lacking = _lacking(table, needs, max(wanted, first))
    if runtime.lacked_before and wanted < Version(runtime.lacked_before[0]):
        lacking = lacking or [runtime.lacked_before[1]]
    if not lacking and wanted < first:
        message = f"It was not checked against {platform}: the tables start at {first}."
        return doubts(message, f"Run it there, with --runtime {platform.name}=PYTHON.")
    newest = Version([*table.added][-1])
    if lacking and wanted > newest:
        message = f"It was not checked against {platform}: the tables end at {newest}, which lacks "
        message += f"{', '.join(lacking[:_LISTED])}."
        return doubts(message, f"Run it there, with --runtime {platform.name}=PYTHON.")
    if not lacking:
        return passes(f"{platform} has all that it needs.")

    named = [_worded(feature, table.since, first) for feature in lacking[:_LISTED]]
    more = f" and {len(lacking) - _LISTED} more" if len(lacking) > _LISTED else ""
    fixes: list[Remedy | str] = [runtime.converting_for.format(platform.version)]
    if oldest := oldest_release(artifact):
        fixes.insert(0, UpgradeRuntime(runtime.name, oldest))
    if all(needs.get(feature) for feature in lacking):
        fixes.insert(0, DropAttributes(tuple(lacking)))
    others = (fix if isinstance(fix, str) else artifact.backend.word(fix) for fix in fixes[1:])
    also = " ".join(f"Or {other[0].lower()}{other[1:]}" for other in others)
    message = f"{platform} lacks {', '.join(named)}{more}."
    return fails(message, fixes[0], Cause.VERSION_SKEW, also=also)


def _table_and_needs(artifact: Artifact) -> tuple[Table, Mapping[str, bool]]:
    runtime, detector = artifact.runtime, artifact.detector
    assert runtime and detector  # noqa: PT018
    return runtime.table() if runtime.table else Table({}, {}), detector.needs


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
