"""Repairs that export a new file: in place of a broken one, or beside one that a target refuses."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding
from ssdgate.base.remedies import QuantizePerChannel
from ssdgate.base.tolerances import Precision
from ssdgate.evaluation.case import Case
from ssdgate.formats.edits import StoreFields
from ssdgate.formats.export_job import ExportJob, Kind
from ssdgate.formats.mo_config import MO_KIND
from ssdgate.formats.model_file import FileFormat, ModelFile
from ssdgate.formats.registry import FORMATS, kinds
from ssdgate.images.picture import Size, width_by_height
from ssdgate.release.release import Export
from ssdgate.release.spec import infer_spec
from ssdgate.repair.conversion import (
    NameTakenError,
    choose_source,
    description_of,
    export_model,
    kind_of,
)
from ssdgate.repair.exporter_metadata import exporter_fields, store_fields, write_fields
from ssdgate.repair.rounds import Fault, RepairRound
from ssdgate.repair.safeguards import require_the_same_model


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
    finer = any(isinstance(finding.remedy, QuantizePerChannel) for finding in findings)
    job = export_model(
        current, file_format, source, kind, model.path, replacing=old, may_raise_opset=finer
    )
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
