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
from ssdgate.base.wording import listed
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats import edits
from ssdgate.formats.detector import Precision
from ssdgate.formats.host_limits import needs_class_blind_nms
from ssdgate.formats.registry import hosts
from ssdgate.repair.bench import Bench
from ssdgate.repair.calibration import recalibrate, worst_layers
from ssdgate.repair.making import description_of
from ssdgate.repair.prospects import is_lossy, may_be_reordered
from ssdgate.survey.subject import Subject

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

OF_RANGES = (Cause.INPUT_RANGE, Cause.DUMMY_RANGES, Cause.QUANTIZATION_LOSS)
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


def steps_for(bench: Bench, subject: Subject, findings: Sequence[Finding]) -> Iterator[Step]:
    """Ranges come last, since they are measured on the file as the other steps leave it."""
    tools = subject.export.artifact.backend.tools
    if not (tools and subject.export.artifact.detector):
        return
    by_cause = [f for f in findings if f.cause in OF_RANGES]
    for finding in findings:
        remedy = finding.remedy
        refused = finding.cause is Cause.HOST_MISMATCH and r.WriteMetadata in tools.mends
        if finding.cause is Cause.VERSION_SKEW and r.UpgradeRuntime in tools.mends:
            yield "downgrade", partial(_downgrade, bench, subject, finding)
        elif refused and remedy is None:
            yield "metadata", partial(_describe, bench, subject, finding)
        elif refused and isinstance(remedy, r.Rescale):
            yield remedy, partial(_move_scaling, bench, subject, finding, remedy)
        elif may_be_reordered(finding) and edits.OrderOutputs in tools.mends:
            order = edits.OrderOutputs(subject.export.declared.outputs or ())
            yield order, partial(_refit, bench, subject, finding, order, "order-outputs")
        elif type(remedy) not in tools.mends or _would_crash_a_host(bench, subject, remedy):
            continue
        elif isinstance(remedy, r.WriteMetadata):
            yield remedy, partial(_refit, bench, subject, finding, remedy, "write-metadata")
        elif isinstance(remedy, r.SetBoxScales | r.UseAnchorsOf):
            yield "coder", partial(_set_coder, bench, subject, findings)
        elif isinstance(remedy, _Direct):
            key = remedy if isinstance(remedy, r.SetNms | r.NameOutputs) else type(remedy)
            yield key, partial(_edit, bench, subject, finding, remedy, _result_of(remedy))
    if r.Recalibrate not in tools.mends or not subject.export.detector.precision.calibrated:
        return
    deeds = bench.ledger.deeds.get(subject.name, [])
    if not any(deed.calibrated for deed in deeds):
        yield from [("ranges", partial(_recalibrate, bench, subject, by_cause))] if by_cause else []
    elif lossy := next(filter(is_lossy, findings), None):
        times = min(sum(deed.action == "keep-in-float" for deed in deeds), 1)  # so, twice at most
        yield ("float", times), partial(_keep_in_float, bench, subject, lossy)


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


def _would_crash_a_host(bench: Bench, subject: Subject, remedy: r.Remedy | None) -> bool:
    targets = (platform.name for platform in bench.release.platforms)
    for_hosts = bool(subject.export.artifact.backend.hosts)
    return remedy == r.SetNms("per_class", True) and for_hosts and needs_class_blind_nms(targets)


def set_ranges(bench: Bench, subject: Subject, path: Path, findings: Sequence[Finding]) -> bool:
    scalings = (f.remedy.scaling for f in findings if isinstance(f.remedy, r.Recalibrate))
    return recalibrate(
        bench.workshop,
        subject,
        path,
        bench.calibration,
        scaling=next(filter(None, scalings), None),
        placeholders=any(finding.cause is Cause.DUMMY_RANGES for finding in findings),
    )


def _edit(
    bench: Bench, subject: Subject, finding: Finding, edit: edits.Edit, words: str, action: str = ""
) -> None:
    artifact = subject.export.artifact
    bench.workshop.mend(artifact.backend, artifact.path, edit)
    bench.record(subject.name, finding, action or r.action_of(finding.remedy), words)


def _recalibrate(bench: Bench, subject: Subject, findings: Sequence[Finding]) -> None:
    guessed = set_ranges(bench, subject, subject.export.artifact.path, findings)
    for finding in {finding.cause: finding for finding in findings}.values():
        bench.record(
            subject.name,
            finding,
            "recalibrate",
            "Its ranges were measured anew, on its own weights in float.",
            calibrated=True,
            doubt=_GUESSED if guessed and bench.stage.aside else "",
        )


def _keep_in_float(bench: Bench, subject: Subject, finding: Finding) -> None:
    for platform in bench.release.platforms:
        if (host := hosts().get(platform.name)) and host.precision is Precision.INT8:
            raise CannotError(
                f"Some layers lose too much in 8 bits, and {platform} takes no others. Train it "
                "quantization-aware."
            )
    named = finding.remedy.layers if isinstance(finding.remedy, r.KeepInFloat) else ()
    if not (layers := named or worst_layers(subject, bench.calibration)):
        raise CannotError("No layer stands out, to be left in float. Train it quantization-aware.")
    words = f"It now computes {len(layers)} more layers in float, such as {layers[0]}."
    blamed = structs.replace(finding, cause=Cause.QUANTIZATION_LOSS)
    _edit(bench, subject, blamed, edits.InFloat(layers), words, "keep-in-float")


def _downgrade(bench: Bench, subject: Subject, finding: Finding) -> None:
    assert subject.runner
    worker = subject.runner.worker
    wanted = [p.version for p in bench.release.platforms if p.name == worker.runtime.name]
    if not (version := min(filter(None, wanted), key=Version, default=None)):
        worker.start()
        version = worker.facts["version"]
    words = f"It now has only operators and attributes that {worker.runtime.name} {version} knows."
    _edit(bench, subject, finding, edits.Downgrade(version), words, "downgrade")


def _refit(bench: Bench, subject: Subject, finding: Finding, edit: edits.Edit, action: str) -> None:
    """Apply an edit that reports its own changes, so that the report leaves none of them out."""
    artifact = subject.export.artifact
    if not (words := bench.workshop.mend(artifact.backend, artifact.path, edit)):
        raise CannotError(f"No change to its metadata helps. {finding.fix}")
    bench.record(subject.name, finding, action, words)


def _describe(bench: Bench, subject: Subject, finding: Finding) -> None:
    subject.survey.prepare([subject])
    _refit(bench, subject, finding, description_of(subject), "write-metadata")


def _move_scaling(bench: Bench, subject: Subject, finding: Finding, remedy: r.Rescale) -> None:
    if subject.export.declared.scaling:
        raise CannotError(
            "Its scaling would have to move into the network, but the application is declared to "
            "apply it. Remove that mean and std if only the host library feeds it."
        )
    _refit(bench, subject, finding, edits.MoveScaling(remedy.takes, remedy.should_take), "rescale")


def _set_coder(bench: Bench, subject: Subject, findings: Sequence[Finding]) -> None:
    coder, said = _coder_of(subject), {}
    for finding in findings:
        if isinstance(remedy := finding.remedy, r.SetBoxScales):
            coder = replace(coder, scales=np.array(remedy.scales))
            said[finding.cause] = finding, f"Its box scales are now {listed(remedy.scales)}."
        elif isinstance(remedy, r.UseAnchorsOf):
            pipeline = subject.survey.release.pipelines.get(remedy.file)
            size, count = subject.export.fed.network_size, len(coder.anchors)
            if pipeline and pipeline.anchors:
                anchors = generate_anchors(pipeline.anchors, size, count)
            else:
                anchors = _coder_of(bench.subjects[remedy.file]).anchors
            coder = replace(coder, anchors=coder.anchors if anchors is None else anchors)
            said[finding.cause] = finding, f"It now has the anchors of {remedy.file}."
    artifact = subject.export.artifact
    bench.workshop.mend(artifact.backend, artifact.path, edits.SetCoder(coder))
    for finding, words in said.values():
        bench.record(subject.name, finding, r.action_of(finding.remedy), words)


def _coder_of(subject: Subject) -> BoxCoder:
    subject.survey.prepare([subject])
    decoding = subject.runner and (subject.runner.lends or subject.runner.borrowed)
    if not (decoding and decoding.coder):
        raise CannotError(f"The anchors of {subject.name} could not be worked out.")
    return decoding.coder
