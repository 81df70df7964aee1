"""Repairs that change a few numbers or operators of a file, and leave the rest as it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs
from packaging.version import Version

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import listed
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.evaluation.case import Case
from ssdgate.formats import edits
from ssdgate.formats.host_limits import needs_class_blind_nms
from ssdgate.formats.registry import hosts
from ssdgate.repair.calibration import recalibrate, worst_layers
from ssdgate.repair.reexport import description_of
from ssdgate.repair.repairable import is_lossy, may_be_reordered
from ssdgate.repair.rounds import RepairRound

Step = tuple[object, Callable[[], object]]  # what it is known by, and how it is taken
# Remedies that are an edit as they stand.
_Direct = (
    r.SetNms
    | r.SetScoreConverter
    | r.ReverseChannels
    | r.Rescale
    | r.NameOutputs
    | r.ExportForInference
)

RANGE_CAUSES = (Cause.INPUT_RANGE, Cause.DUMMY_RANGES, Cause.QUANTIZATION_LOSS)
_SETTINGS = {
    "per_class": "Its NMS now works class by class.",
    "iou": "Its IoU limit is now {:.2g}.",
    "score_threshold": "Its score threshold is now {:.2g}, so filter by score in the application.",
    "cap": "It now keeps {} detections.",
    "class_cap": "It now keeps {} detections of each class.",
    "top_k": "It now lets {} candidates of each class into NMS.",
}
_GUESSED = (
    "Its ranges were placeholders, and nothing in it says where its activations were, so those "
    "of a MobileNet were assumed. Give the frozen graph or SavedModel too."
)


def steps_for(current: RepairRound, case: Case, findings: Sequence[Finding]) -> Iterator[Step]:
    """Ranges come last, since they are measured on the file as the other steps leave it."""
    tools = case.export.model.file_format.tools
    if not (tools and case.export.model.detector):
        return
    by_cause = [f for f in findings if f.cause in RANGE_CAUSES]
    for finding in findings:
        remedy = finding.remedy
        refused = finding.cause is Cause.HOST_MISMATCH and r.WriteMetadata in tools.patches
        if finding.cause is Cause.VERSION_SKEW and r.UpgradeRuntime in tools.patches:
            yield "downgrade", partial(_downgrade, current, case, finding)
        elif refused and remedy is None:
            yield "metadata", partial(_describe, current, case, finding)
        elif refused and isinstance(remedy, r.Rescale):
            yield remedy, partial(_move_scaling, current, case, finding, remedy)
        elif may_be_reordered(finding) and edits.OrderOutputs in tools.patches:
            order = edits.OrderOutputs(case.export.declared.outputs or ())
            yield order, partial(_refit, current, case, finding, order, "order-outputs")
        elif type(remedy) not in tools.patches or _would_crash_a_host(current, case, remedy):
            continue
        elif isinstance(remedy, r.WriteMetadata):
            yield remedy, partial(_refit, current, case, finding, remedy, "write-metadata")
        elif isinstance(remedy, r.SetBoxScales | r.UseAnchorsOf):
            yield "coder", partial(_set_coder, current, case, findings)
        elif isinstance(remedy, _Direct):
            key = remedy if isinstance(remedy, r.SetNms | r.NameOutputs) else type(remedy)
            yield key, partial(_edit, current, case, finding, remedy, _result_of(remedy))
    if r.Recalibrate not in tools.patches or not case.export.detector.precision.calibrated:
        return
    applied = current.log.applied.get(case.name, [])
    if not any(repair.calibrated for repair in applied):
        yield from [("ranges", partial(_recalibrate, current, case, by_cause))] if by_cause else []
    elif lossy := next(filter(is_lossy, findings), None):
        times = min(
            sum(repair.action == "keep-in-float" for repair in applied), 1
        )  # so, twice at most
        yield ("float", times), partial(_keep_in_float, current, case, lossy)


def _result_of(remedy: _Direct) -> str:
    match remedy:
        case r.SetNms(option, value):
            return _SETTINGS[option].format(value)
        case r.SetScoreConverter(converter):
            return f"Its logits now go through one {converter or 'score converter'}."
        case r.ReverseChannels():
            return "It now swaps red and blue back, ahead of its network."
        case r.Rescale(should_take=should_take):
            return f"It now takes {should_take}, and scales that as training did."
        case r.NameOutputs(names):
            return f"Its outputs are now named {', '.join(names)}."
        case r.ExportForInference():
            return "Its batch norm and dropout now work as in inference."


def _would_crash_a_host(current: RepairRound, case: Case, remedy: r.Remedy | None) -> bool:
    targets = (target.name for target in current.release.targets)
    for_hosts = bool(case.export.model.file_format.hosts)
    return remedy == r.SetNms("per_class", True) and for_hosts and needs_class_blind_nms(targets)


def set_ranges(current: RepairRound, case: Case, path: Path, findings: Sequence[Finding]) -> bool:
    scalings = (f.remedy.scaling for f in findings if isinstance(f.remedy, r.Recalibrate))
    return recalibrate(
        current.session,
        case,
        path,
        current.calibration,
        scaling=next(filter(None, scalings), None),
        placeholders=any(finding.cause is Cause.DUMMY_RANGES for finding in findings),
    )


def _edit(
    current: RepairRound,
    case: Case,
    finding: Finding,
    edit: edits.Edit,
    words: str,
    action: str = "",
) -> None:
    model = case.export.model
    current.session.patch(model.file_format, model.path, edit)
    current.record(case.name, finding, action or r.action_of(finding.remedy), words)


def _recalibrate(current: RepairRound, case: Case, findings: Sequence[Finding]) -> None:
    guessed = set_ranges(current, case, case.export.model.path, findings)
    for finding in {finding.cause: finding for finding in findings}.values():
        current.record(
            case.name,
            finding,
            "recalibrate",
            "Its ranges were measured anew, on its own weights in float.",
            calibrated=True,
            caveat=_GUESSED if guessed and current.copy.proxy_folders else "",
        )


def _keep_in_float(current: RepairRound, case: Case, finding: Finding) -> None:
    for target in current.release.targets:
        if (host := hosts().get(target.name)) and host.precision is Precision.INT8:
            raise CannotError(
                f"Some layers lose too much in 8 bits, and {target} takes no others. Train it "
                "quantization-aware."
            )
    named = finding.remedy.layers if isinstance(finding.remedy, r.KeepInFloat) else ()
    if not (layers := named or worst_layers(case, current.calibration)):
        raise CannotError("No layer stands out, to be left in float. Train it quantization-aware.")
    words = f"It now computes {len(layers)} more layers in float, such as {layers[0]}."
    blamed = structs.replace(finding, cause=Cause.QUANTIZATION_LOSS)
    _edit(current, case, blamed, edits.InFloat(layers), words, "keep-in-float")


def _downgrade(current: RepairRound, case: Case, finding: Finding) -> None:
    worker = case.subject.worker
    wanted = [p.version for p in current.release.targets if p.name == worker.runtime.name]
    if not (version := min(filter(None, wanted), key=Version, default=None)):
        worker.start()
        version = worker.facts["version"]
    words = f"It now has only operators and attributes that {worker.runtime.name} {version} knows."
    _edit(current, case, finding, edits.Downgrade(version), words, "downgrade")


def _refit(
    current: RepairRound, case: Case, finding: Finding, edit: edits.Edit, action: str
) -> None:
    """Apply an edit that reports its own changes, so that the report leaves none of them out."""
    model = case.export.model
    if not (words := current.session.patch(model.file_format, model.path, edit)):
        raise CannotError(f"No change to its metadata helps. {finding.fix}")
    current.record(case.name, finding, action, words)


def _describe(current: RepairRound, case: Case, finding: Finding) -> None:
    current.session.evaluator.prepare(case)
    _refit(current, case, finding, description_of(case), "write-metadata")


def _move_scaling(current: RepairRound, case: Case, finding: Finding, remedy: r.Rescale) -> None:
    if case.export.declared.scaling:
        raise CannotError(
            "Its scaling would have to move into the network, but the application is declared to "
            "apply it. Remove that mean and std if only the host library feeds it."
        )
    _refit(current, case, finding, edits.MoveScaling(remedy.takes, remedy.should_take), "rescale")


def _set_coder(current: RepairRound, case: Case, findings: Sequence[Finding]) -> None:
    coder, found = _coder_of(current, case), {}
    for finding in findings:
        if isinstance(remedy := finding.remedy, r.SetBoxScales):
            coder = replace(coder, scales=np.array(remedy.scales))
            found[finding.cause] = finding, f"Its box scales are now {listed(remedy.scales)}."
        elif isinstance(remedy, r.UseAnchorsOf):
            pipeline = case.release.pipelines.get(remedy.file)
            size, count = case.export.spec.network_size, len(coder.anchors)
            if pipeline and pipeline.anchors:
                anchors = generate_anchors(pipeline.anchors, size, count)
            else:
                anchors = _coder_of(current, current.cases[remedy.file]).anchors
            coder = replace(coder, anchors=coder.anchors if anchors is None else anchors)
            found[finding.cause] = finding, f"It now has the anchors of {remedy.file}."
    model = case.export.model
    current.session.patch(model.file_format, model.path, edits.SetCoder(coder))
    for finding, words in found.values():
        current.record(case.name, finding, r.action_of(finding.remedy), words)


def _coder_of(current: RepairRound, case: Case) -> BoxCoder:
    current.session.evaluator.prepare(case)
    decoding = case.subject.own_decoder or case.subject.shared_decoder
    if not (decoding and decoding.coder):
        raise CannotError(f"The anchors of {case.name} could not be worked out.")
    return decoding.coder
