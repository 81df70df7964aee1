"""Which findings a repair can answer, as far as a report alone tells."""

from pathlib import Path

from ssdgate.base import remedies
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.base.tolerances import Precision
from ssdgate.formats.edits import OrderOutputs
from ssdgate.formats.registry import FORMATS
from ssdgate.report.model import Report

_USE_TRAINING_FILE = "Only you have the file that training used. Put it in this one's place."
_EXPORT_IT = "It is no export yet. Export the checkpoint, and give that file."
_UNREPAIRABLE = {
    Cause.CONFIG_MISMATCH: _USE_TRAINING_FILE,
    Cause.LABEL_MAP: _USE_TRAINING_FILE,
    Cause.TRAINING_GRAPH: _EXPORT_IT,
    Cause.NOT_FROZEN: _EXPORT_IT,
    Cause.NOT_A_DETECTOR: "It is no detector. Take it out of the release.",
    Cause.TOO_SLOW: "No repair makes it faster. `ssdgate export` can write an 8-bit file.",
}
_APPLICATION_FAULT = (
    "The mistake is in the application, so the model was not bent to fit it. Change the "
    "application and its declaration."
)
_NOT_RUN_BY_FIX = (Check.BASELINE, Check.ACCURACY, Check.LATENCY)
# These end in another file than the one that they are about.
ADD_A_FILE = (Cause.CONVERTER_INPUT, Cause.MO_CONFIG_MISMATCH, Cause.MISSING_FORMAT)
FOR_A_HOST = (Cause.NOT_EDGETPU_READY, Cause.HOST_MISMATCH)


def may_be_reordered(finding: Finding) -> bool:
    """Return whether `fix` can give the file the order of outputs that the application reads.

    That changes no value, and the application may be a plugin that the user cannot change. A
    finding does not state the file's format, so the file's name has to tell.
    """
    remedy, path = finding.remedy, Path(finding.artifact or "")
    if not (isinstance(remedy, remedies.ChangeApplication) and remedy.outputs):
        return False
    named = (
        file_format
        for file_format in FORMATS
        if file_format.named_like and file_format.named_like(path)
    )
    return any(
        file_format.tools and OrderOutputs in file_format.tools.patches for file_format in named
    )


def is_application_fault(finding: Finding) -> bool:
    if may_be_reordered(finding):
        return False
    declared = finding.check is Check.CONTRACT and finding.remedy is None
    return declared or isinstance(finding.remedy, remedies.ChangeApplication)


def why_unrepairable(finding: Finding) -> str | None:
    """Why, and what it takes."""
    if is_application_fault(finding):
        return _APPLICATION_FAULT
    if isinstance(finding.remedy, remedies.NumberLabelsFromOne) or finding.cause is None:
        return None
    return _UNREPAIRABLE.get(finding.cause)


def calls_for_repair(finding: Finding) -> bool:
    """Settings and metadata can be put right at no risk, so for those a warning is enough."""
    harmless = isinstance(finding.remedy, remedies.SetNms | remedies.WriteMetadata)
    if isinstance(finding.remedy, remedies.WriteMetadata):
        # Someone chose the threshold in the metadata, so it stays unless it loses detections.
        harmless = finding.remedy.score_threshold is None or bool(finding.measured)
    mild = finding.outcome in (Outcome.WARN, Outcome.INCONCLUSIVE)
    return finding.outcome is Outcome.FAIL or (harmless and mild)


def is_lossy(finding: Finding) -> bool:
    """It is out of tolerance, and nothing but rounding is known to be the reason."""
    of_rounding = finding.cause in (None, Cause.UNEXPLAINED, Cause.QUANTIZATION_LOSS)
    beyond = (finding.measured or 0) > (finding.limit or 0)
    return finding.check in (Check.HEADS, Check.TWIN) and of_rounding and beyond


def is_fixable(report: Report, *, strict: bool = False) -> bool:
    """With `strict`, a failure may be a mere warning, which gets no new export."""
    failed = [finding for finding in report.findings if finding.outcome is Outcome.FAIL]
    entries = {entry.path: entry for entry in report.artifacts}
    tools = {file_format.format: file_format.tools for file_format in FORMATS}
    broken = {finding.artifact for finding in failed}
    valid = [entry for entry in report.artifacts if entry.precision and entry.path not in broken]
    sources = {entry.format for entry in valid if not Precision(entry.precision or "").quantized}
    has_a_reference = any(entry.role == "reference" for entry in valid)
    for finding in (
        f for f in failed if f.check not in _NOT_RUN_BY_FIX and not why_unrepairable(f)
    ):
        own = tools.get(entries[finding.artifact].format) if finding.artifact in entries else None
        simple = isinstance(finding.remedy, remedies.Rename | remedies.NumberLabelsFromOne)
        if simple or may_be_reordered(finding) or finding.cause in (*ADD_A_FILE, *FOR_A_HOST):
            return True
        if own and type(finding.remedy) in own.patches:
            return True
        can_reexport = finding.check is not Check.TARGET and has_a_reference
        if own and can_reexport and sources & {*own.sources} and (not strict or finding.remedy):
            return True
    return False
