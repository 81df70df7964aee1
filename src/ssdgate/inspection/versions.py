"""The operators, attributes and versions that one release of a runtime lacks."""

from collections.abc import Mapping

from packaging.version import Version

from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.formats.artifact import Detector
from ssdgate.formats.op_tables import IGNORES_UNKNOWN_ATTRIBUTES, table_of
from ssdgate.release.request import Platform

_LISTED = 12
_CONVERT_AGAIN = {
    "tensorflow": "export the checkpoint with the TensorFlow that is to load it",
    "tflite": "convert it with the TFLiteConverter of TensorFlow {}",
    "openvino": "convert it with the mo or ovc of OpenVINO {}",
}
# Older than the tables. That 2019 R3 rejects IR 10: open_model_zoo#755.
_BEFORE_IR_10 = Version("2020")


def oldest_release(detector: Detector) -> str | None:
    """The oldest one in the tables that lacks nothing."""
    needs, releases = detector.needs, table_of(detector.runtime).added
    return next((r for r in releases if not _lacking(detector.runtime, needs, Version(r))), None)


def describe_oldest(detector: Detector) -> str:
    oldest, releases = oldest_release(detector), [*table_of(detector.runtime).added]
    if oldest is None:
        return f"no {detector.runtime} up to {releases[-1]} has all that it needs"
    return f"{detector.runtime} {oldest}{' or older' if oldest == releases[0] else ''}"


def check_runtime(name: str, detector: Detector, platform: Platform) -> Finding:
    assert platform.version
    table, needs = table_of(platform.name), detector.needs
    wanted, first = Version(platform.version), Version(next(iter(table.added)))
    lacking = _lacking(platform.name, needs, max(wanted, first))
    if platform.name == "openvino" and wanted < _BEFORE_IR_10:
        lacking = lacking or ["IR version 10"]
    if not lacking and wanted < first:
        message = f"It was not checked against {platform}: the tables start at {first}."
        fix = f"Run it there, with --runtime {platform.name}=PYTHON."
        return Finding(Check.TARGET, name, Outcome.INCONCLUSIVE, message, fix=fix)
    if not lacking:
        return Finding(Check.TARGET, name, Outcome.PASS, f"{platform} has all that it needs.")

    listed = [_worded(feature, table.since, first) for feature in lacking[:_LISTED]]
    more = f" and {len(lacking) - _LISTED} more" if len(lacking) > _LISTED else ""
    fixes = [_CONVERT_AGAIN[platform.name].format(platform.version)]
    if oldest := oldest_release(detector):
        fixes.insert(0, f"load it with {platform.name} {oldest} or later")
    if all(needs.get(feature) for feature in lacking):
        fixes.append("delete those attributes, which all hold their defaults")
    fix = "; or ".join(fixes)
    message = f"{platform} lacks {', '.join(listed)}{more}."
    return Finding(
        Check.TARGET, name, Outcome.FAIL, message, Cause.VERSION_SKEW, f"{fix[0].upper()}{fix[1:]}."
    )


def _lacking(runtime: str, needs: Mapping[str, bool], release: Version) -> list[str]:
    has = table_of(runtime).features_of(release)
    # Ignoring an attribute is harmless only if it holds its default.
    lenient = IGNORES_UNKNOWN_ATTRIBUTES in has
    lacking = {f for f, spare in needs.items() if f not in has and not (spare and lenient)}
    unimplied = (f for f in lacking if "." not in f or f.partition(".")[0] not in lacking)
    return sorted(unimplied, key=lambda feature: ("." in feature, feature))


def _worded(feature: str, since: Mapping[str, str], first: Version) -> str:
    op, _, attribute = feature.partition(".")
    words = f"the attribute {attribute} of {op}" if attribute else feature
    if not feature.startswith("IR "):
        words = words if attribute else " version ".join(feature.rsplit(" ", 1))
    known = feature in since and Version(since[feature]) > first
    return f"{words} (from {since[feature]})" if known else words
