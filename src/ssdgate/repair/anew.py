"""Repairs that end in a new file: in a broken one's place, or beside one that a target refuses."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding
from ssdgate.evaluation.case import Case
from ssdgate.formats.detector import Precision
from ssdgate.formats.export_job import Form
from ssdgate.formats.model_file import FileFormat, ModelFile
from ssdgate.formats.registry import FORMATS, hosts, kinds
from ssdgate.release.release import Export
from ssdgate.release.spec import infer_spec
from ssdgate.repair.bench import Bench
from ssdgate.repair.grounds import require_the_same_model
from ssdgate.repair.making import NameTakenError, choose_source, description_of, form_of, make


def as_corrected(export: Export, findings: Sequence[Finding]) -> Export:
    """As its application must treat it, which is not always as that is declared to."""
    declared = export.declared
    for remedy in (f.remedy for f in findings if isinstance(f.remedy, r.ChangeApplication)):
        keys = {key: value for key, value in structs.asdict(remedy).items() if value is not None}
        if scaling := keys.pop("scaling", None):
            keys |= {"mean": scaling.mean, "std": scaling.std}
        declared = structs.replace(declared, **keys)
    spec = infer_spec(export.detector, declared, export.training)
    return replace(export, declared=declared, known_spec=spec)


def rebuild(
    bench: Bench, case: Case, findings: Sequence[Finding], *, any_input: bool = False
) -> None:
    """With the old file's input and outputs, as far as those can be read and a host takes them."""
    artifact, causes = case.export.model, {f.cause for f in findings}
    file_format = artifact.file_format if artifact.file_format.tools else _by_suffix(artifact)
    declared = case.export.declared
    if any_input and (declared.scaling or declared.dtype or declared.layout):
        raise CannotError(
            "The target needs a file with another input than the application is declared to feed. "
            "Remove that declaration if only the host library feeds it."
        )
    sources = [other for other in bench.sources(case.evaluation) if other is not case]
    if artifact.detector and artifact.detector.conventions.from_pytorch:
        # Only another export from PyTorch has the same inputs and outputs to pass on.
        sources.sort(key=lambda other: not other.export.detector.conventions.from_pytorch)
    source = choose_source(file_format, sources)
    require_the_same_model(bench, case, sources)
    old = None
    if artifact.detector and not artifact.detector.unknown_outputs:
        old = as_corrected(
            case.export, [f for f in bench.report.findings if f.artifact == case.name]
        )
    form = form_of(old) if old else _form_by_its_ports(case.export, file_format)
    for host in filter(None, (hosts().get(p.name) for p in bench.release.targets)):
        if host in file_format.hosts:
            form = replace(form, precision=host.precision or form.precision)
            if Cause.HOST_MISMATCH in causes:
                form, old = (
                    _kind(host.kind)[1] if any_input else replace(form, outputs=(), logits=False),
                    None,
                )
    # A file that does not keep the old one's inputs and outputs still keeps its metadata.
    inherits = None
    if (
        old is None
        and artifact.detector
        and file_format is artifact.file_format
        and file_format.hosts
    ):
        inherits = bench.workshop.copy(file_format, artifact.path)
    make(bench, file_format, source, form, artifact.path, replacing=old)
    described = "" if old else _describe(bench, file_format, source, artifact.path, inherits)
    if artifact.detector is None:
        described = (
            f"The old file could not be read, so the new one is {form.precision}. {described}"
        )
    earlier = [deed.finding for deed in bench.ledger.deeds.pop(case.name, ())]
    # What only a first repair brought to light is no fault of the user's file.
    blamed = [*filter(None, earlier)] or findings
    for finding in {finding.cause: finding for finding in reversed(blamed)}.values():
        words = f"It was exported anew from {source.name}. {described}".strip()
        bench.record(case.name, finding, "export", words, calibrated=form.precision.calibrated)


def add_kind(
    bench: Bench, kind: str, sources: Sequence[Case], folder: Path, finding: Finding | None
) -> Path:
    file_format, (name, form) = kinds()[kind], _kind(kind)
    source, path = choose_source(file_format, sources), folder / name
    while True:
        with contextlib.suppress(NameTakenError):
            if not path.exists():
                make(bench, file_format, source, form, path)
                break
        path = path.with_stem(f"{path.stem}_new")
    _describe(bench, file_format, source, path)
    if source.export.training.from_pytorch:  # the whole of it was converted, so it is fed alike
        original = source.export.model.path
        bench.stage.originals[path] = bench.stage.originals.get(original, original)
    bench.stage.add(path)
    bench.ledger.added.add(bench.stage.name_of(path))
    words = f"It was exported from {source.name}, as {kind}."
    calibrated = form.precision.calibrated
    bench.record(bench.stage.name_of(path), finding, "export", words, calibrated=calibrated)
    return path


def stand_in_for(bench: Bench, artifact: ModelFile) -> Case:
    """A converter's input cannot run, so a graph that can is made of its network."""
    graph = bench.workshop.new_folder() / "graph.pb"
    bench.workshop.call(artifact.file_format, "exporting.stand_in", artifact.path, graph)
    bench.stage.set_witness(graph, f"runnable copy of {artifact.path.name}")
    evaluations = bench.workshop.session.open(bench.stage.request)
    return next(
        s for evaluation in evaluations for s in evaluation.cases if s.export.model.path == graph
    )


def _kind(kind: str) -> tuple[str, Form]:
    tools = kinds()[kind].tools
    assert tools
    return tools.kinds[kind]


def _describe(
    bench: Bench, file_format: FileFormat, source: Case, path: Path, inherits: Path | None = None
) -> str:
    if not (file_format.tools and r.WriteMetadata in file_format.tools.patches):
        return ""
    facts = replace(description_of(source), inherits=inherits)
    return str(bench.workshop.patch(file_format, path, facts))


def _by_suffix(artifact: ModelFile) -> FileFormat:
    suffix = artifact.path.suffix.lower()
    for file_format in FORMATS:
        if file_format.suffix == suffix and file_format.tools and file_format.tools.kinds:
            return file_format
    raise CannotError("Nothing tells what format it was in. Export it again.")


def _form_by_its_ports(export: Export, file_format: FileFormat) -> Form:
    """Return the form of a file that is no readable detector, as far as its input shows it."""
    assert file_format.tools
    image = None
    with contextlib.suppress(Exception):  # it is damaged, in any way
        image = file_format.ports(export.model.path)[0][0] if file_format.ports else None
    dtype = export.declared.dtype or (image and image.dtype)
    forms = [form for _, form in file_format.tools.kinds.values()] or [Form()]
    form = next((form for form in forms if form.dtype == dtype), forms[0])
    # An integer input with no scale takes plain pixels, and the network behind it is in float.
    in_float = image is not None and not image.quantization and form.precision.calibrated
    return replace(form, precision=Precision.FLOAT32) if in_float else form
