"""The list of repairs, and the choice among them. `check` reads it too, to suggest `fix`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, ModelError, Outcome
from ssdgate.base.tolerances import Precision
from ssdgate.checks import budget
from ssdgate.formats.edits import OrderOutputs, StoreFields
from ssdgate.formats.host_limits import needs_class_blind_nms
from ssdgate.formats.model_file import FileFormat
from ssdgate.formats.registry import FORMATS
from ssdgate.repair import patches, reexport
from ssdgate.repair.log import RELEASE
from ssdgate.repair.rounds import Fault, RepairRound
from ssdgate.repair.safeguards import mark_disputed_files
from ssdgate.report.model import Report

RANGE_CAUSES = (Cause.INPUT_RANGE, Cause.DUMMY_RANGES, Cause.QUANTIZATION_LOSS)
HOST_CAUSES = (Cause.NOT_EDGETPU_READY, Cause.HOST_MISMATCH)

_USE_TRAINING_FILE = "Only you have the file that training used. Replace this one with it."
_EXPORT_IT = "It is not an exported model. Export the checkpoint, and give that file."
_UNREPAIRABLE: dict[Cause | None, str] = {
    Cause.CONFIG_MISMATCH: _USE_TRAINING_FILE,
    Cause.LABEL_MAP: _USE_TRAINING_FILE,
    Cause.TRAINING_GRAPH: _EXPORT_IT,
    Cause.NOT_FROZEN: _EXPORT_IT,
    Cause.NOT_A_DETECTOR: "It is not a detector. Remove it from the release.",
    Cause.TOO_SLOW: "No repair makes it faster. `ssdgate export` can write an 8-bit file.",
}
_APPLICATION_FAULT = (
    "The mistake is in the application, so the model was not changed. Correct the application "
    "and its declaration."
)
_DIFFERS_FROM_BASELINE = (
    "No repair changes a file to match its baseline. Export it as the baseline was exported, or "
    "waive the difference in ssdgate.toml."
)


@dataclass(frozen=True)
class FileInfo:
    """What decides, apart from the finding, whether a repair applies to a file."""

    file_format: FileFormat | None = None  # None if it is not a model
    precision: Precision | None = None  # None if it cannot be read
    may_patch: bool = True
    may_reexport: bool = False
    was_rebuilt: bool = False
    was_recalibrated: bool = False
    has_declared_anchors: bool = False  # so the application decodes its raw outputs
    needs_class_blind_nms: bool = False  # because a target can crash on per-class NMS

    def supports(self, patch: type) -> bool:
        tools = self.file_format and self.file_format.tools
        return bool(self.may_patch and self.precision and tools and patch in tools.patches)


@dataclass(frozen=True, eq=False)
class Repair:
    applies: Callable[[Finding, FileInfo], bool]
    apply: Callable[[Fault], None]  # gets all the findings of one file that it applies to
    per_remedy: bool = False  # each distinct remedy is a repair of its own
    attempts: int = 1  # on one file, in successive rounds
    last: bool = False  # it measures the file, so the other repairs of its round come first


def _by_remedy(*kinds: type) -> Callable[[Finding, FileInfo], bool]:
    def applies(finding: Finding, file: FileInfo) -> bool:
        if finding.remedy == r.SetNms("per_class", True) and file.needs_class_blind_nms:
            return False
        supported = isinstance(finding.remedy, kinds) and file.supports(type(finding.remedy))
        return supported and not _has_unsupported_scaling(finding, file)

    return applies


def _is_refused_by_a_host(finding: Finding, file: FileInfo) -> bool:
    return finding.cause is Cause.HOST_MISMATCH and file.supports(r.WriteMetadata)


def _has_unsupported_scaling(finding: Finding, file: FileInfo) -> bool:
    return _is_refused_by_a_host(finding, file) and isinstance(finding.remedy, r.Rescale)


def _has_wrong_names(finding: Finding) -> bool:
    return (finding.check, finding.cause) == (Check.SIDE_FILES, Cause.METADATA_MISMATCH)


def _needs_another_format(finding: Finding, file: FileInfo) -> bool:
    return finding.cause in HOST_CAUSES and bool(file.file_format and not file.file_format.hosts)


def _needs_postprocessing(finding: Finding, file: FileInfo) -> bool:
    refused = finding.outcome is Outcome.FAIL and _is_refused_by_a_host(finding, file)
    return refused and file.has_declared_anchors and file.may_reexport


def _has_ranges(file: FileInfo) -> bool:
    return file.supports(r.Recalibrate) and bool(file.precision and file.precision.calibrated)


def _needs_reexport(finding: Finding, file: FileInfo) -> bool:
    adds_a_file = finding.cause is Cause.CONVERTER_INPUT or _needs_another_format(finding, file)
    # A new export would keep the names of the file that it replaces.
    helps = not (adds_a_file or _has_wrong_names(finding))
    return file.may_reexport and finding.outcome is Outcome.FAIL and helps


# From the least invasive to the most. In each round, a file gets the first group that changes it.
REPAIRS = (
    (
        Repair(lambda f, _: isinstance(f.remedy, r.Rename), patches.rename),
        Repair(lambda f, _: isinstance(f.remedy, r.NumberLabelsFromOne), patches.renumber_labels),
        Repair(lambda f, _: f.cause is Cause.MO_CONFIG_MISMATCH, reexport.replace_mo_config),
        Repair(lambda f, _: f.cause is Cause.MISSING_FORMAT, reexport.add_required_formats),
        Repair(
            lambda f, file: f.cause is Cause.CONVERTER_INPUT and file.file_format is not None,
            reexport.convert,
        ),
        Repair(_needs_another_format, reexport.add_for_hosts),
        Repair(_needs_postprocessing, reexport.replace_for_hosts),
    ),
    (  # ahead of the patches, since none of them can restore weights that rounding has ruined
        Repair(
            lambda f, file: isinstance(f.remedy, r.QuantizePerChannel) and _needs_reexport(f, file),
            reexport.rebuild,
        ),
    ),
    (
        Repair(
            lambda f, file: f.cause is Cause.VERSION_SKEW and file.supports(r.UpgradeRuntime),
            patches.downgrade,
        ),
        Repair(
            lambda f, file: _is_refused_by_a_host(f, file) and f.remedy is None,
            patches.complete_metadata,
        ),
        Repair(_has_unsupported_scaling, patches.move_scaling, per_remedy=True),
        Repair(
            lambda f, file: _may_be_reordered(f) and file.supports(OrderOutputs),
            patches.order_outputs,
        ),
        Repair(_by_remedy(r.WriteMetadata), patches.write_metadata, per_remedy=True),
        Repair(
            lambda f, file: _has_wrong_names(f) and file.supports(StoreFields), patches.copy_names
        ),
        Repair(_by_remedy(r.SetBoxScales, r.UseAnchorsOf), patches.set_box_coder),
        *(
            Repair(_by_remedy(kind), patches.apply_remedy, kind in (r.SetNms, r.NameOutputs))
            for kind in get_args(patches.DirectRemedy)
        ),
        Repair(
            lambda f, file: (
                f.cause in RANGE_CAUSES and _has_ranges(file) and not file.was_recalibrated
            ),
            patches.recalibrate,
            last=True,
        ),
        Repair(
            lambda f, file: _is_rounding_error(f) and _has_ranges(file) and file.was_recalibrated,
            patches.keep_in_float,
            attempts=2,
            last=True,
        ),
    ),
    (Repair(lambda f, file: _needs_reexport(f, file) and not file.was_rebuilt, reexport.rebuild),),
    (
        Repair(
            lambda f, file: _needs_reexport(f, file) and f.cause is Cause.HOST_MISMATCH,
            partial(reexport.rebuild, any_input=True),
        ),
    ),
)


def apply_next_repairs(current: RepairRound) -> bool:
    """Give each faulty file its least invasive untried repairs. Return whether any file changed."""
    log, at_start = current.log, current.log.recorded
    mark_disputed_files(current)
    for name, findings in open_findings(current).items():
        file, before = _file_info(current, name, findings), log.recorded
        for group in REPAIRS:
            for (repair, remedy), its_findings in _applicable(group, findings, file):
                log.attempts[name, repair, remedy] += 1
                if log.attempts[name, repair, remedy] <= repair.attempts:
                    try:
                        repair.apply(Fault(current, name, its_findings))
                    except (CannotError, ModelError) as error:
                        log.refusals[name] = str(error)
            if log.recorded > before:
                break
    return log.recorded > at_start


def _applicable(
    group: Collection[Repair], findings: Sequence[Finding], file: FileInfo
) -> list[tuple[tuple[Repair, r.Remedy | None], list[Finding]]]:
    """Return the repairs that apply, each with its findings, in the order of the findings."""
    found = defaultdict(list)
    for finding in findings:
        for repair in (repair for repair in group if repair.applies(finding, file)):
            found[repair, finding.remedy if repair.per_remedy else None].append(finding)
    return sorted(found.items(), key=lambda item: item[0][0].last)


def _file_info(current: RepairRound, name: str, findings: Sequence[Finding]) -> FileInfo:
    if (case := current.cases.get(name)) is None:
        return FileInfo()
    model, targets = case.export.model, (target.name for target in current.release.targets)
    renames = any(isinstance(finding.remedy, r.Rename) for finding in findings)
    may_change = not renames and name not in current.log.disputed
    # No patch gives a file other weights, and the re-export would undo any patch.
    stale = any((f.cause, f.outcome) == (Cause.WEIGHTS_DIFFER, Outcome.FAIL) for f in findings)
    detector = model.detector
    actions = {repair.action for repair in current.log.applied.get(name, ())}
    is_the_reference = not case.problem and case is case.same_network[0]
    return FileInfo(
        model.file_format,
        detector.precision if detector else None,
        may_patch=may_change and not stale,
        may_reexport=may_change and not is_the_reference,
        was_rebuilt=name not in current.log.added and "export" in actions,
        was_recalibrated=current.log.was_calibrated(name),
        has_declared_anchors=bool(
            detector
            and case.export.declared.anchors
            and not detector.head.coder
            and not detector.outputs
        ),
        needs_class_blind_nms=bool(model.file_format.hosts) and needs_class_blind_nms(targets),
    )


def is_fixable(report: Report, *, strict: bool = False) -> bool:
    """Return whether a repair applies to any failure, as far as the report alone shows.

    With `strict`, a failure may be only a warning, and a warning gets no re-export.
    """
    failures = [finding for finding in report.findings if finding.outcome is Outcome.FAIL]
    entries = {entry.path: entry for entry in report.artifacts}
    formats = {file_format.format: file_format for file_format in FORMATS}
    broken = {finding.artifact for finding in failures}
    valid = [entry for entry in report.artifacts if entry.precision and entry.path not in broken]
    sources = {entry.format for entry in valid if not Precision(entry.precision or "").quantized}
    has_a_reference = any(entry.role == "reference" for entry in valid)

    def file_of(finding: Finding) -> FileInfo:
        entry = entries.get(finding.artifact or "")
        if entry is None or (file_format := formats.get(entry.format)) is None:
            return FileInfo()
        has_a_source = (
            has_a_reference and file_format.tools and sources & {*file_format.tools.sources}
        )
        # Today's converters rarely write a file that an old runtime can load.
        helps = finding.check is not Check.TARGET and (not strict or finding.remedy)
        return FileInfo(
            file_format,
            Precision(entry.precision) if entry.precision else None,
            may_reexport=bool(has_a_source and helps) or finding.cause in HOST_CAUSES,
        )

    repairable = (finding for finding in failures if not why_unrepairable(finding))
    return any(_applicable(group, [f], file_of(f)) for f in repairable for group in REPAIRS)


def open_findings(current: RepairRound) -> dict[str, list[Finding]]:
    """Return the findings that call for a repair, by the name of their file in the working copy."""
    found, task, log = defaultdict(list), current.copy.task, current.log
    roles = [(entry.path, entry.role) for entry in current.report.artifacts]
    alone = sum(role in ("reference", "export") for _, role in roles) == 1
    for finding in current.report.findings:
        name = finding.artifact or RELEASE
        # The other files are compared with the reference, so only a failure may change it.
        protected = (name, "reference") in roles and not alone
        # A recalibration goes on until it is verified. A new export stays 8-bit unless it fails.
        unverified = log.was_calibrated(name) and name not in log.added
        unverified &= _is_rounding_error(finding) and finding.outcome is not Outcome.WAIVED
        wanted = current.fails(finding) or (
            not protected and (calls_for_repair(finding) or unverified)
        )
        ours = not finding.artifact or current.copy.holds(task.locate(Path(name)))
        if wanted and ours and not why_unrepairable(finding):
            found[name].append(finding)
    return found


def calls_for_repair(finding: Finding) -> bool:
    """Return whether this is a failure, or a milder finding whose repair carries no risk."""
    harmless = isinstance(finding.remedy, r.SetNms)
    if isinstance(finding.remedy, r.WriteMetadata):
        # Someone chose the threshold in the metadata, so it stays unless it loses detections.
        harmless = finding.remedy.score_threshold is None or bool(finding.measured)
    mild = finding.outcome in (Outcome.WARN, Outcome.INCONCLUSIVE)
    return finding.outcome is Outcome.FAIL or (harmless and mild)


def why_unrepairable(finding: Finding) -> str | None:
    """Return why `fix` leaves this finding to the user, or None if it may try a repair."""
    if is_application_fault(finding):
        return _APPLICATION_FAULT
    if finding.check is Check.BASELINE:
        return _DIFFERS_FROM_BASELINE
    if isinstance(finding.remedy, r.NumberLabelsFromOne):
        return None
    return _UNREPAIRABLE.get(finding.cause)


def is_application_fault(finding: Finding) -> bool:
    declared = finding.check is Check.CONTRACT and finding.remedy is None
    misused = isinstance(finding.remedy, r.ChangeApplication) and not _may_be_reordered(finding)
    return declared or misused or finding.check is Check.APPLICATION


def _may_be_reordered(finding: Finding) -> bool:
    """Return whether `fix` can give the file the order of outputs that the application reads.

    That changes no value, and the application may be a plugin that the user cannot change. A
    finding does not state the file's format, so the file's name has to tell.
    """
    remedy, path = finding.remedy, Path(finding.artifact or "")
    if not (isinstance(remedy, r.ChangeApplication) and remedy.outputs):
        return False
    named = (f for f in FORMATS if f.named_like and f.named_like(path))
    return any(f.tools and OrderOutputs in f.tools.patches for f in named)


def _is_rounding_error(finding: Finding) -> bool:
    """Return whether a file is out of tolerance, with no known cause other than quantization."""
    of_rounding = finding.cause in (None, Cause.UNEXPLAINED, Cause.QUANTIZATION_LOSS)
    too_large = (finding.measured or 0) > (finding.limit or 0)
    over_budget = finding.cause is Cause.ACCURACY_DROP and finding.measure in budget.MEASURES
    return over_budget or (finding.check in (Check.HEADS, Check.TWIN) and of_rounding and too_large)
