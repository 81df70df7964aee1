"""Chooses the source of a new file, and has a converter write that file."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import CONFIDENT, LEAVES_SLOTS, Nms
from ssdgate.evaluation.case import Case
from ssdgate.formats.edits import Describe
from ssdgate.formats.export_job import ExportJob, Kind, Source
from ssdgate.formats.host_limits import libraries_among, needs_class_blind_nms
from ssdgate.formats.model_file import FileFormat
from ssdgate.release.release import Export
from ssdgate.repair.calibration import allow_every_score
from ssdgate.repair.exporter_metadata import exporter_fields
from ssdgate.repair.rounds import RepairRound

_USUAL_MAX_DETECTIONS = 10


class NameTakenError(CannotError):
    """A new model's file would have the name of a file that must stay."""


def choose_source(file_format: FileFormat, candidates: Sequence[Case]) -> Case:
    """Return the first candidate that a file of this format can be made from.

    `candidates` are known to be right, and the most faithful comes first.
    """
    tools = file_format.tools
    if not (tools and (formats := tools.sources)):
        raise CannotError("ssdgate cannot write files of its format. Export it again.")
    floats = [
        case
        for case in candidates
        if (detector := case.export.model.detector)
        and (not detector.precision.quantized or case.export.model.source_rank is not None)
    ]
    floats.sort(key=lambda case: case.export.model.format in tools.last_resorts)
    if source := next((s for s in floats if s.export.model.format in formats), None):
        return source
    wanted, listed = file_format.format.replace("_", " "), ", ".join(formats).replace("_", " ")
    if floats:
        raise CannotError(
            f"ssdgate cannot convert the format of {floats[0].name} to {wanted}; it converts only "
            f"these: {listed}. Export it again with the converter that made it."
        )
    raise CannotError(
        f"No other float model in the release passes its checks, so there is nothing to make a new "
        f"{wanted} file from. Export it again, or add a correct model in one of these formats: "
        f"{listed}."
    )


def kind_of(export: Export) -> Kind:
    """Return the precision of a file, and its spec with every output in order."""
    returned, ports = export.detector.head.returned, export.model.file_format.ports
    roles = {tensor.ref: role for role, tensor in returned.items()}
    ordered = all(tensor.position is not None for tensor in returned.values())
    tensors = ports(export.model.path)[1] if ports and ordered else returned.values()
    outputs = tuple((roles.get(tensor.ref, "other"), tensor) for tensor in tensors)
    return Kind(precision=export.detector.precision, spec=replace(export.spec, outputs=outputs))


def network_scaling(export: Export) -> Scaling:
    return export.detector.input.own_scaling or export.training.scaling.value


def description_of(case: Case) -> Describe:
    """Return the normalization and class names that host libraries need in the metadata."""
    names = case.class_names
    classes = max([*case.subject.class_counts[:1], *(n + 1 for n in names)], default=0)
    labels = [names.get(number, "???") for number in range(classes)] if names else []
    return Describe(network_scaling(case.export), labels)


def export_model(
    current: RepairRound,
    file_format: FileFormat,
    source: Case,
    kind: Kind,
    output: Path,
    *,
    replacing: Export | None = None,
    may_raise_opset: bool = False,
) -> ExportJob:
    """Export `source` to `output`. Nothing is written unless all of it is.

    Raises `NameTakenError` if one of its files would overwrite a part of another model.
    """
    session, calibration = current.session, current.calibration
    session.models.prepare(source)
    facts, targets = _source_of(source), [target.name for target in source.release.targets]
    if file_format.hosts and not replacing:
        _require_anchors(source, facts, libraries_among(targets))
    pixels = []
    if kind.precision.calibrated:
        spec = source.export.spec
        pixels = [
            p.resized(facts.size, spec.resize.value, spec.pad_value or (0, 0, 0))
            for p in calibration.pictures()
        ]
    folder, own = session.new_folder(), replacing.detector.nms if replacing else None
    class_blind = bool(file_format.hosts) and needs_class_blind_nms(targets)
    job = ExportJob(
        source=facts,
        precision=kind.precision,
        spec=kind.spec,
        nms=_nms_for_export(facts.nms, own, class_blind=class_blind),
        output=folder / output.name,
        replaces=replacing.model.path if replacing else None,
        may_raise_opset=may_raise_opset,
        pixels=pixels,
    )
    session.export(file_format, job)
    if kind.precision.calibrated:
        allow_every_score(session, file_format, job.output)
    files = {output.parent / file.name: file for file in folder.iterdir()}
    old = [output, *file_format.companions(output)] if output.exists() else []
    others = current.copy.needed_by_others(old)
    if taken := [file for file in files if file in others or (file.exists() and file not in old)]:
        raise NameTakenError(f"A new export would overwrite {taken[0].name}. Rename the file.")
    current.copy.remove(old)
    for target, file in files.items():
        shutil.copyfile(file, target)
    return replace(job, output=output)


def _require_anchors(case: Case, source: Source, libraries: Sequence[str]) -> None:
    """Refuse a model to which the post-processing that these libraries need cannot be added."""
    head = case.export.detector.head
    if libraries and not head.takes_anchors:
        raise CannotError(
            f"{libraries[0]} decodes only the outputs of an SSD, and {case.name} has those of "
            f"{head.title if head.tensors or head.outputs else 'another detector'}. Export it "
            "without that target, and let `ssdgate kit` write the code that runs it."
        )
    if libraries and not source.coder:
        raise CannotError(
            f"{libraries[0]} needs the anchors of {case.name}, which it does not hold. Give its "
            "pipeline.config too, or declare its anchors in ssdgate.toml."
        )


def _source_of(case: Case) -> Source:
    export, subject = case.export, case.subject
    if export.spec.sides or export.spec.size.guessed:
        raise CannotError(
            f"Its source, {case.name}, has no fixed input size. Choose one with `ssdgate export "
            "--size`."
        )
    if case.problem:
        raise CannotError(f"Its source, {case.name}, does not run. {case.problem}")
    decoding = subject.own_decoder or subject.shared_decoder
    pipelines = case.release.pipelines
    configured = (pipeline.nms for pipeline in pipelines.values() if pipeline.nms)
    head = export.detector.head
    has_anchors = head.takes_anchors and head.tensors.keys() >= {"encodings", "scores"}
    return Source(
        path=export.model.path,
        format=export.model.format,
        spec=kind_of(export).spec,
        size=export.spec.network_size,
        network_scaling=network_scaling(export),
        coder=decoding.coder if decoding else None,
        classes=(decoding and decoding.classes) or next(iter(subject.class_counts), None),
        converter=decoding.converter if decoding else None,
        nms=subject.predict_one(case.images.first).nms or next(configured, USUAL_NMS),
        heads=(head.tensors["encodings"].ref, head.tensors["scores"].ref) if has_anchors else None,
        x_first=head.x_first if head.outputs else export.spec.x_first,
        exporter_info=bool(exporter_fields(case.export)),
    )


def _nms_for_export(source: Nms, own: Nms | None, *, class_blind: bool) -> Nms:
    """Return the NMS of a new file. `own` is that of the file it replaces.

    With `class_blind` a target can crash on per-class NMS, which is then kept only if the old file
    had it.
    """
    # Applications size their buffers by the old file's max detections.
    has_enough = own and (own.max_detections or 0) >= _USUAL_MAX_DETECTIONS
    max_detections = (own if own and has_enough else source).max_detections
    threshold = (own if own and own.score_threshold <= CONFIDENT else source).score_threshold
    if class_blind and not (own and own.per_class):
        # The threshold is not raised, because class-blind NMS leaves unused rows unwritten.
        return replace(
            source, per_class=False, max_detections=max_detections, score_threshold=threshold
        )
    # Candidates with very low scores only slow NMS down.
    return replace(
        source, max_detections=max_detections, score_threshold=max(threshold, LEAVES_SLOTS)
    )
