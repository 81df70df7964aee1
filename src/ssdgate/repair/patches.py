"""Repairs that change a few numbers or operators of a file, and leave the rest as it is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs
from packaging.version import Version

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import listed, plural
from ssdgate.detection.anchors import generate_anchors
from ssdgate.detection.boxes import BoxCoder
from ssdgate.evaluation.case import Case
from ssdgate.formats import edits
from ssdgate.repair.calibration import measure_ranges, worst_layers
from ssdgate.repair.conversion import description_of
from ssdgate.repair.exporter_metadata import exporter_fields, store_fields
from ssdgate.repair.rounds import Fault, RepairRound
from ssdgate.sidefiles.text import read_text

# The remedies that a format can apply as they are.
DirectRemedy = (
    r.SetNms
    | r.SetScoreConverter
    | r.ReverseChannels
    | r.Rescale
    | r.NameOutputs
    | r.UpsampleByResize
    | r.ExportForInference
    | r.DecodeInFloat
)
_NMS_CHANGES = {
    "per_class": "It now uses per-class NMS.",
    "iou": "Its IoU threshold is now {:.2g}.",
    "score_threshold": "Its score threshold is now {:.2g}, so filter by score in the application.",
    "cap": "Its max detections is now {}.",
    "class_cap": "Its max detections per class is now {}.",
    "top_k": "It now passes up to {} candidates of each class to NMS.",
}
_FLOAT_SHARE = 1 / 6  # of the layers, in each attempt
_GUESSED = (
    "Its ranges were placeholders, and the file does not show which layers had activation "
    "functions, so those of a MobileNet were assumed. Give the frozen graph or SavedModel too."
)


def rename(fault: Fault) -> None:
    path, remedy, copy = fault.path, fault.finding.remedy, fault.current.copy
    assert isinstance(remedy, r.Rename)
    if (target := path.with_suffix(remedy.suffix)).exists():
        raise CannotError(f"It should be named {target.name}, but that file already exists.")
    path.rename(target)
    copy.originals[target] = copy.originals[path]
    copy.add(target, instead_of=path)
    del copy.replaced[target]  # the new name stays, even if a later repair is rolled back
    replace(fault, name=copy.name_of(target)).record(f"It was renamed from {path.name}.", "rename")


def renumber_labels(fault: Fault) -> None:
    # Strings and comments are matched too, so that nothing in them is taken for an id.
    ids = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|#.*)|(\bid\s*:\s*)(\d+)""")
    text = ids.sub(lambda m: f"{m[1]}{int(m[2]) + 1}" if m[1] else m[0], read_text(fault.path))
    fault.path.write_bytes(text.encode())
    fault.record("Its ids now count from 1.")


def apply_remedy(fault: Fault) -> None:
    remedy = fault.finding.remedy
    assert isinstance(remedy, DirectRemedy)
    fault.patch(remedy)
    fault.record(_result_of(remedy))


def _result_of(remedy: DirectRemedy) -> str:
    match remedy:
        case r.SetNms(option, value):
            return _NMS_CHANGES[option].format(value)
        case r.SetScoreConverter(converter):
            return f"Its logits now go through one {converter or 'score converter'}."
        case r.ReverseChannels():
            return "It now swaps the red and blue channels back before its first layer."
        case r.Rescale(should_take=should_take):
            return f"It now takes {should_take}, and normalizes that as training did."
        case r.NameOutputs(names):
            return f"Its outputs are now named {', '.join(names)}."
        case r.UpsampleByResize():
            return "It now upsamples with RESIZE_NEAREST_NEIGHBOR, which gives the same values."
        case r.ExportForInference():
            return "Its batch norm and dropout are now in inference mode."
        case r.DecodeInFloat():
            return "It now decodes its boxes and scores in float, after the same 8-bit layers."


def set_ranges(fault: Fault, path: Path) -> bool:
    """Recalibrate the file, or its copy at `path`. Return whether activations had to be guessed."""
    scalings = (f.remedy.scaling for f in fault.findings if isinstance(f.remedy, r.Recalibrate))
    return measure_ranges(
        fault.current.session,
        fault.case,
        path,
        fault.current.calibration,
        scaling=next(filter(None, scalings), None),
        placeholders=any(finding.cause is Cause.DUMMY_RANGES for finding in fault.findings),
    )


def recalibrate(fault: Fault) -> None:
    guessed = set_ranges(fault, fault.case.export.model.path)
    for finding in {finding.cause: finding for finding in fault.findings}.values():
        fault.current.record(
            fault.name,
            finding,
            "recalibrate",
            "It was recalibrated, using the file's own dequantized weights.",
            calibrated=True,
            caveat=_GUESSED if guessed and fault.current.copy.proxy_folders else "",
        )


def keep_in_float(fault: Fault) -> None:
    remedy = fault.finding.remedy
    named = remedy.layers if isinstance(remedy, r.KeepInFloat) else ()
    words = move_layers_to_float(fault.current, fault.case, _FLOAT_SHARE, named)
    blamed = structs.replace(fault.finding, cause=Cause.QUANTIZATION_LOSS)
    fault.current.record(fault.name, blamed, "keep-in-float", words)


def move_layers_to_float(
    current: RepairRound, case: Case, share: float, named: Sequence[str] = ()
) -> str:
    """Make the named layers, or else the worst `share` of all, compute in float, and say so."""
    for target, host in current.hosts.items():
        if host.precision is Precision.INT8:
            raise CannotError(
                f"Some layers lose too much accuracy in 8 bits, and {target} supports no other "
                "precision. Use quantization-aware training."
            )
    if not (layers := named or worst_layers(case, current.calibration, share)):
        raise CannotError("No layer would gain from float. Use quantization-aware training.")
    model = case.export.model
    current.session.patch(model.file_format, model.path, edits.InFloat(layers))
    return f"It now computes {plural(len(layers), 'more layer')} in float, such as {layers[0]}."


def downgrade(fault: Fault) -> None:
    worker = fault.case.subject.worker
    wanted = [t.version for t in fault.current.release.targets if t.name == worker.runtime.name]
    if not (version := min(filter(None, wanted), key=Version, default=None)):
        worker.start()
        version = worker.facts["version"]
    fault.patch(edits.Downgrade(version))
    words = f"It now has only operators and attributes that {worker.runtime.name} {version} knows."
    fault.record(words, "downgrade")


def copy_names(fault: Fault) -> None:
    """Give a file the reference's class names, if the user or most formats vouch for those."""
    reference = fault.case.same_network[0]
    names = exporter_fields(reference.export).get("names")
    # Files of one format may share one metadata.yaml, so each format has one vote.
    readable = [case.export for case in fault.case.same_network if case.export.model.detector]
    stored = [(export.model.format, exporter_fields(export).get("names")) for export in readable]
    agree, differ = ({f for f, n in stored if n and (n == names) is side} for side in (True, False))
    if not fault.current.copy.given.request.reference and len(agree) <= len(differ):
        raise CannotError(
            "Nothing shows which order of the class names training used. Name the file that has "
            "the right one with --reference."
        )
    if reference is fault.case or not (names and exporter_fields(fault.case.export)):
        raise CannotError(f"Only Ultralytics' metadata can be corrected. {fault.finding.fix}")
    model = fault.case.export.model
    store_fields(fault.current.session, model.file_format, model.path, {"names": names})
    fault.record(f"It now has the class names of {reference.name}.", "write-metadata")


def write_metadata(fault: Fault) -> None:
    assert isinstance(fault.finding.remedy, r.WriteMetadata)
    _patch_metadata(fault, fault.finding.remedy, "write-metadata")


def complete_metadata(fault: Fault) -> None:
    fault.current.session.models.prepare(fault.case)
    _patch_metadata(fault, description_of(fault.case), "write-metadata")


def order_outputs(fault: Fault) -> None:
    order = edits.OrderOutputs(fault.case.export.declared.outputs or ())
    _patch_metadata(fault, order, "order-outputs")


def move_scaling(fault: Fault) -> None:
    remedy = fault.finding.remedy
    assert isinstance(remedy, r.Rescale)
    if fault.case.export.declared.scaling:
        raise CannotError(
            "Its normalization would have to move into the network, but the application is "
            "declared to apply it. Remove that mean and std if only the host library runs it."
        )
    _patch_metadata(fault, edits.MoveScaling(remedy.takes, remedy.should_take), "rescale")


def _patch_metadata(fault: Fault, edit: edits.Edit, action: str) -> None:
    """Apply an edit that describes its own changes, so that the report leaves none of them out."""
    if not (words := fault.patch(edit)):
        raise CannotError(f"No change to its metadata helps. {fault.finding.fix}")
    fault.record(words, action)


def set_box_coder(fault: Fault) -> None:
    case, coder, changes = fault.case, _coder_of(fault, fault.case), {}
    for finding in fault.findings:
        if isinstance(remedy := finding.remedy, r.SetBoxScales):
            coder = replace(coder, scales=np.array(remedy.scales))
            changes[finding.cause] = finding, f"Its box scales are now {listed(remedy.scales)}."
        elif isinstance(remedy, r.UseAnchorsOf):
            pipeline = case.release.pipelines.get(remedy.file)
            size, count = case.export.spec.network_size, len(coder.anchors)
            if pipeline and pipeline.anchors:
                anchors = generate_anchors(pipeline.anchors, size, count)
            else:
                anchors = _coder_of(fault, fault.current.cases[remedy.file]).anchors
            coder = replace(coder, anchors=coder.anchors if anchors is None else anchors)
            changes[finding.cause] = finding, f"It now has the anchors of {remedy.file}."
    fault.patch(edits.SetCoder(coder))
    for finding, words in changes.values():
        replace(fault, findings=[finding]).record(words)


def _coder_of(fault: Fault, case: Case) -> BoxCoder:
    fault.current.session.models.prepare(case)
    decoding = case.subject.own_decoder or case.subject.shared_decoder
    if not (decoding and decoding.coder):
        raise CannotError(f"The anchors of {case.name} could not be determined.")
    return decoding.coder
