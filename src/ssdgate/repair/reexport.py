"""Repairs that export a new file: in place of a broken one, or beside one that a target refuses."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding
from ssdgate.base.scaling import Scaling
from ssdgate.base.tolerances import Precision
from ssdgate.detection.nms import USUAL_NMS
from ssdgate.detection.types import CONFIDENT, LEAVES_SLOTS, Nms
from ssdgate.evaluation.case import Case
from ssdgate.formats.edits import Describe, StoreFields
from ssdgate.formats.export_job import ExportJob, Kind, Source
from ssdgate.formats.host_limits import libraries_among, needs_class_blind_nms
from ssdgate.formats.mo_config import MO_KIND
from ssdgate.formats.model_file import FileFormat, ModelFile
from ssdgate.formats.registry import FORMATS, kinds
from ssdgate.images.picture import Size, width_by_height
from ssdgate.release.release import Export
from ssdgate.release.spec import infer_spec
from ssdgate.repair.calibration import allow_every_score
from ssdgate.repair.exporter_metadata import exporter_fields, store_fields, write_fields
from ssdgate.repair.rounds import Fault, RepairRound
from ssdgate.repair.safeguards import require_the_same_model

_USUAL_MAX_DETECTIONS = 10


class NameTakenError(CannotError):
    """A new model's file would have the name of a file that must stay."""


def as_corrected(export: Export, findings: Sequence[Finding]) -> Export:
    """Return the export with the application's declaration corrected as the findings ask."""
    declared = export.declared
    for remedy in (f.remedy for f in findings if isinstance(f.remedy, r.ChangeApplication)):
        keys = {key: value for key, value in structs.asdict(remedy).items() if value is not None}
        if scaling := keys.pop("scaling", None):
            keys |= {"mean": scaling.mean, "std": scaling.std}
        declared = structs.replace(declared, **keys)
    spec = infer_spec(export.detector, declared, export.training)
    return replace(export, declared=declared, spec=spec)


def rebuild(fault: Fault, *, any_input: bool = False) -> None:
    """Export the file again, keeping its input and outputs if they are known and suit the host.

    With `any_input`, it gets the input that the host library needs instead.
    """
    current, case, findings = fault.current, fault.case, fault.findings
    model, causes = case.export.model, {f.cause for f in findings}
    file_format = model.file_format if model.file_format.tools else _by_suffix(model)
    declared = case.export.declared
    if any_input and (declared.scaling or declared.dtype or declared.layout):
        raise CannotError(
            "The target needs a different input than the one declared for the application. Remove "
            "that declaration if only the host library runs the file."
        )
    sources = [other for other in current.sources(case) if other is not case]
    if model.detector and model.detector.head.from_pytorch:
        # Only another export from PyTorch has the same inputs and outputs.
        sources.sort(key=lambda other: not other.export.detector.head.from_pytorch)
    source = choose_source(file_format, sources)
    require_the_same_model(current, case, sources)
    old = None
    if model.detector and not model.detector.head.unknown_outputs:
        own = [finding for finding in current.report.findings if finding.artifact == case.name]
        old = as_corrected(case.export, own)
    kind = kind_of(old) if old else _kind_by_its_input(case.export, file_format)
    for host in current.hosts.values():
        if host in file_format.hosts:
            kind = replace(kind, precision=host.precision or kind.precision)
            if Cause.HOST_MISMATCH in causes:
                usual = replace(kind, spec=replace(kind.spec, outputs=(), logits=False))
                kind, old = _kind(host.kind) if any_input else usual, None
    # A file that does not keep the old one's inputs and outputs still keeps its metadata.
    inherits = None
    if old is None and model.detector and file_format is model.file_format and file_format.hosts:
        inherits = current.session.copy_model(file_format, model.path)
    job = export_model(current, file_format, source, kind, model.path, replacing=old)
    size = source.export.spec.network_size
    if old and old.spec.network_size != size and exporter_fields(case.export):
        store_fields(current.session, file_format, model.path, {"imgsz": [*size]})
    described = "" if old else _describe(current, file_format, source, job, inherits)
    if model.detector is None:
        described = (
            f"The old file could not be read, so the new one is {kind.precision}. {described}"
        )
    earlier = [repair.finding for repair in current.log.applied.pop(case.name, ())]
    # A finding that appeared only after an earlier repair is not a fault of the user's file.
    blamed = [*filter(None, earlier)] or findings
    for finding in {finding.cause: finding for finding in reversed(blamed)}.values():
        words = f"It was re-exported from {source.name}. {described}".strip()
        current.record(case.name, finding, "export", words, calibrated=kind.precision.calibrated)


def replace_mo_config(fault: Fault) -> None:
    current, config = fault.current, fault.path
    sources = current.sources(current.evaluations[0])
    added = add_export(current, MO_KIND, sources, config.parent, fault.finding)
    config.unlink()
    current.copy.add(added, instead_of=config)
    fault.record("It was left out, since the new IR needs no such config.", "leave-out")


def add_required_formats(fault: Fault) -> None:
    current = fault.current
    present = {export.model.format for export in current.release.all_exports}
    for required in {*current.release.config.settings.required_formats} - present:
        kind = next((kind for kind, its in kinds().items() if its.format == required), None)
        if kind is None:
            raise CannotError(f"ssdgate cannot write the format {required}. Export it yourself.")
        sources = current.sources(current.evaluations[0])
        add_export(current, kind, sources, current.copy.folder, fault.finding)


def convert(fault: Fault) -> None:
    """Convert a converter's input to what the targets take, or else to the default kind."""
    current, model = fault.current, fault.case.export.model
    kind = next((host.kind for host in current.hosts.values()), next(iter(kinds())))
    sources = current.sources(fault.case) or [make_runnable_source(current, model)]
    added = add_export(current, kind, sources, model.path.parent, fault.finding)
    current.copy.add(added, instead_of=model.path)


def add_for_hosts(fault: Fault) -> None:
    """Add the kind of file that each host takes, once for the whole release."""
    current = fault.current
    for kind in (host.kind for host in current.hosts.values()):
        current.log.attempts[kind] += 1
        if current.log.attempts[kind] == 1:
            sources = current.sources(fault.case)
            add_export(current, kind, sources, fault.path.parent, fault.finding)


def replace_for_hosts(fault: Fault) -> None:
    """Leave out a file with raw outputs, and add one with the post-processing that hosts need.

    The new file has another name, because the old file's declaration does not describe it.
    """
    current, model = fault.current, fault.case.export.model
    kind = next(host.kind for host in current.hosts.values())
    added = add_export(current, kind, current.sources(fault.case), model.path.parent, fault.finding)
    current.copy.remove([model.path])
    current.copy.add(added, instead_of=model.path)
    fault.record(f"It was left out, since {added.name} takes its place.", "leave-out")


def add_export(
    current: RepairRound, name: str, sources: Sequence[Case], folder: Path, finding: Finding | None
) -> Path:
    """Export a new file of the named kind into `folder`, under a free name, and return its path."""
    file_format, kind = kinds()[name], _kind(name)
    source, path = choose_source(file_format, sources), folder / kind.file_name
    while True:
        with contextlib.suppress(NameTakenError):
            if not path.exists():
                job = export_model(current, file_format, source, kind, path)
                break
        path = path.with_stem(f"{path.stem}_new")
    _describe(current, file_format, source, job, None)
    # If it was converted whole, the source's declaration applies to it too.
    if source.export.training.from_pytorch and (job.keeps_the_outputs or not file_format.hosts):
        original = source.export.model.path
        current.copy.originals[path] = current.copy.originals.get(original, original)
    current.copy.add(path)
    current.log.added.add(current.copy.name_of(path))
    words = f"It was exported from {source.name}, as {name}."
    calibrated = kind.precision.calibrated
    current.record(current.copy.name_of(path), finding, "export", words, calibrated=calibrated)
    return path


def make_runnable_source(current: RepairRound, model: ModelFile) -> Case:
    """Make a runnable graph from a converter's input, such as tflite_graph.pb, and return it."""
    graph = current.session.new_folder() / "graph.pb"
    current.session.call(model.file_format, "exporting.stand_in", model.path, graph)
    return _as_the_reference(current, graph, f"runnable copy of {model.path.name}")


def make_source_of_size(current: RepairRound, export: Export, size: Size) -> Case:
    """Make a copy of a model with no fixed size that takes this size only, and return it."""
    model, sides = export.model, export.spec.sides
    if own := export.detector.input.network_size:
        raise CannotError(
            f"{export.name} always runs at {width_by_height(own)}. Leave out --size, or export "
            "it from the training framework at the size that you want."
        )
    scale = min(sides[0] / min(size), sides[1] / max(size)) if sides else 1
    if (resized := (round(size[0] * scale), round(size[1] * scale))) != size:
        raise CannotError(
            f"{export.name} would resize {width_by_height(size)} to {width_by_height(resized)}. "
            "Ask for that size."
        )
    fixed = current.session.new_folder() / model.path.name
    fixed = current.session.call(model.file_format, "exporting.at_size", model.path, fixed, size)
    if fields := exporter_fields(export):
        write_fields(fixed.parent, fields)
        store_fields(current.session, model.file_format, fixed, {"imgsz": [*size]})
    current.copy.originals[fixed] = model.path
    return _as_the_reference(current, fixed, f"copy at {width_by_height(size)}")


def _as_the_reference(current: RepairRound, path: Path, title: str) -> Case:
    current.copy.set_proxy_reference(path, title)
    evaluations = current.session.models.open(current.copy.task)
    return next(c for each in evaluations for c in each.cases if c.export.model.path == path)


def _kind(name: str) -> Kind:
    tools = kinds()[name].tools
    assert tools
    return tools.kinds[name]


def _describe(
    current: RepairRound,
    file_format: FileFormat,
    source: Case,
    job: ExportJob,
    inherits: Path | None,
) -> str:
    """Write the metadata of a new file, if its format has any, and return what was written."""
    if not (file_format.tools and r.WriteMetadata in file_format.tools.patches):
        return ""
    if job.keeps_the_outputs:
        if fields := exporter_fields(source.export):
            current.session.patch(file_format, job.output, StoreFields(fields))
        return ""
    facts = replace(description_of(source), inherits=inherits)
    return str(current.session.patch(file_format, job.output, facts))


def _by_suffix(model: ModelFile) -> FileFormat:
    suffix = model.path.suffix.lower()
    for file_format in FORMATS:
        if file_format.suffix == suffix and file_format.tools and file_format.tools.kinds:
            return file_format
    raise CannotError("Its format cannot be determined. Export it again.")


def _kind_by_its_input(export: Export, file_format: FileFormat) -> Kind:
    """Return the kind of a file that cannot be read as a detector, as far as its input shows it."""
    assert file_format.tools
    image = None
    with contextlib.suppress(Exception):  # it may be damaged in any way
        image = file_format.ports(export.model.path)[0][0] if file_format.ports else None
    dtype = export.declared.dtype or (image and image.dtype)
    candidates = [*file_format.tools.kinds.values()] or [Kind()]
    kind = next((kind for kind in candidates if kind.spec.dtype == dtype), candidates[0])
    # An integer input with no scale takes plain pixels, and the network behind it is in float.
    in_float = image is not None and not image.quantization and kind.precision.calibrated
    return replace(kind, precision=Precision.FLOAT32) if in_float else kind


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
