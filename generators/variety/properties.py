"""What must hold for every healthy release. Each function lists the ways in which it does not."""

from collections.abc import Iterator
from pathlib import Path

from generators.variety.strategies import Unrelated
from generators.variety.writing import UNRELATED_PREFIX
from ssdgate.base.findings import Finding, Outcome
from ssdgate.report.repairs import Repairs


def false_alarms(repairs: Repairs) -> Iterator[str]:
    """List the findings that are neither a pass nor true. A healthy release has none."""
    found = _non_passes(repairs)
    yield from (str(finding) for finding in found if not _is_a_true_limit(repairs, finding))
    if repairs.verdict != "pass" and not found:
        yield f"The verdict is {repairs.verdict}."


def changes(repairs: Repairs, release: Path, fixed: Path) -> Iterator[str]:
    """List what `fix` changed. It must copy a healthy release byte for byte.

    Its report is about the copy, so a false alarm that it repaired shows only here.
    """
    for change in repairs.changes:
        yield f"{change.action} [{change.cause}] {change.artifact}: {change.description}"
    before, after = _contents(release), _contents(fixed)
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            what = "added" if name not in before else "changed" if name in after else "left out"
            yield f"{name} was {what}."


def effects_of_unrelated(alone: Repairs, together: Repairs, unrelated: Unrelated) -> Iterator[str]:
    """List what an unrelated model changed. It must fail nothing, and change no other finding.

    A detector with nothing to be compared with is rightly inconclusive, and the release with it.
    A classifier is ignored, so it must not change the release's verdict either.
    """
    before = {_identity(finding) for finding in _non_passes(alone)}
    for finding in _non_passes(together):
        about_it = UNRELATED_PREFIX in (finding.artifact or finding.message)
        excused = about_it and finding.outcome is not Outcome.FAIL
        if not excused and _identity(finding) not in before:
            yield str(finding)
    judged = {_identity(finding)[0] for finding in together.findings}
    for file in sorted({_identity(finding)[0] for finding in alone.findings} - judged - {""}):
        if Path(file).suffix in (".tflite", ".onnx", ".xml", ".pb"):
            yield f"{file} is no longer checked."
    if unrelated.kind == "classifier" and together.verdict != alone.verdict:
        yield f"The verdict went from {alone.verdict} to {together.verdict}."


def _is_a_true_limit(repairs: Repairs, finding: Finding) -> bool:
    """Return whether a finding truly says what this release cannot show, and fails nothing.

    The filters of a file saved with ORT_ENABLE_ALL cannot be read, nor can the scales and biases of
    a dynamically quantized ONNX file. And quantization can cost more than usual on the low scores,
    which the oracle's detections do not show.
    """
    models = {a.path: a.precision for a in repairs.artifacts if a.role in ("reference", "export")}
    is_dynamic = (finding.artifact or "").endswith("dynamic.onnx")
    true_words = {
        "its weights cannot be compared": any("ort_all" in path for path in models),
        "is the only model": all("ort_all" in path for path in models) and len(models) == 1,
        "was not found there": is_dynamic,
        "preprocessing could not be compared": is_dynamic,
        "higher than usual": models.get(finding.artifact or "") in ("8-bit", "dynamic-range"),
    }
    said = any(is_true and words in finding.message for words, is_true in true_words.items())
    return said and finding.outcome is not Outcome.FAIL


def _non_passes(repairs: Repairs) -> list[Finding]:
    return [finding for finding in repairs.findings if finding.outcome is not Outcome.PASS]


def _identity(finding: Finding) -> tuple[str, str, str, str]:
    """Return what a finding says, apart from its wording and the name of the release's folder."""
    file = (finding.artifact or "").partition("/")[2]
    return file, finding.check, finding.outcome, finding.cause or ""


def _contents(folder: Path) -> dict[str, bytes]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
