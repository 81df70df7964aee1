"""Repairs that end in a new file: in a broken one's place, or beside one that a target refuses."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding
from ssdgate.formats.backend import Artifact, Backend
from ssdgate.formats.detector import Precision
from ssdgate.formats.recipe import Form
from ssdgate.formats.registry import BACKENDS, hosts, kinds
from ssdgate.release.contract import work_out_contract
from ssdgate.release.release import Export
from ssdgate.repair.bench import Bench
from ssdgate.repair.grounds import require_the_same_model
from ssdgate.repair.making import NameTakenError, choose_source, description_of, form_of, make
from ssdgate.survey.subject import Subject


def as_corrected(export: Export, findings: Sequence[Finding]) -> Export:
    """As its application must treat it, which is not always as that is declared to."""
    declared = export.declared
    for remedy in (f.remedy for f in findings if isinstance(f.remedy, r.ChangeApplication)):
        keys = {key: value for key, value in structs.asdict(remedy).items() if value is not None}
        if scaling := keys.pop("scaling", None):
            keys |= {"mean": scaling.mean, "std": scaling.std}
        declared = structs.replace(declared, **keys)
    contract = work_out_contract(export.detector, declared, export.training)
    return replace(export, declared=declared, contract=contract)


def rebuild(
    bench: Bench, subject: Subject, findings: Sequence[Finding], *, any_input: bool = False
) -> None:
    """With the old file's input and outputs, as far as those can be read and a host takes them."""
    artifact, causes = subject.export.artifact, {f.cause for f in findings}
    backend = artifact.backend if artifact.backend.tools else _by_suffix(artifact)
    declared = subject.export.declared
    if any_input and (declared.scaling or declared.dtype or declared.layout):
        raise CannotError(
            "The target needs a file with another input than the application is declared to feed. "
            "Remove that declaration if only the host library feeds it."
        )
    sources = [other for other in bench.sources(subject.survey) if other is not subject]
    if artifact.detector and artifact.detector.conventions.from_pytorch:
        # Only another export from PyTorch has the same inputs and outputs to pass on.
        sources.sort(key=lambda other: not other.export.detector.conventions.from_pytorch)
    source = choose_source(backend, sources)
    require_the_same_model(bench, subject, sources)
    old = None
    if artifact.detector and not artifact.detector.unread:
        old = as_corrected(
            subject.export, [f for f in bench.report.findings if f.artifact == subject.name]
        )
    form = form_of(old) if old else _form_by_its_ports(subject.export, backend)
    for host in filter(None, (hosts().get(p.name) for p in bench.release.platforms)):
        if host in backend.hosts:
            form = replace(form, precision=host.precision or form.precision)
            if Cause.HOST_MISMATCH in causes:
                form, old = (
                    _kind(host.kind)[1] if any_input else replace(form, outputs=(), logits=False),
                    None,
                )
    # A file that does not keep the old one's inputs and outputs still keeps its metadata.
    inherits = None
    if old is None and artifact.detector and backend is artifact.backend and backend.hosts:
        inherits = bench.workshop.copy(backend, artifact.path)
    make(bench, backend, source, form, artifact.path, replacing=old)
    described = "" if old else _describe(bench, backend, source, artifact.path, inherits)
    if artifact.detector is None:
        described = (
            f"The old file could not be read, so the new one is {form.precision}. {described}"
        )
    earlier = [deed.finding for deed in bench.ledger.deeds.pop(subject.name, ())]
    # What only a first repair brought to light is no fault of the user's file.
    blamed = [*filter(None, earlier)] or findings
    for finding in {finding.cause: finding for finding in reversed(blamed)}.values():
        words = f"It was exported anew from {source.name}. {described}".strip()
        bench.record(subject.name, finding, "export", words, calibrated=form.precision.calibrated)


def add_kind(
    bench: Bench, kind: str, sources: Sequence[Subject], folder: Path, finding: Finding | None
) -> Path:
    backend, (name, form) = kinds()[kind], _kind(kind)
    source, path = choose_source(backend, sources), folder / name
    while True:
        with contextlib.suppress(NameTakenError):
            if not path.exists():
                make(bench, backend, source, form, path)
                break
        path = path.with_stem(f"{path.stem}_new")
    _describe(bench, backend, source, path)
    if source.export.training.from_pytorch:  # the whole of it was converted, so it is fed alike
        original = source.export.artifact.path
        bench.stage.originals[path] = bench.stage.originals.get(original, original)
    bench.stage.add(path)
    bench.ledger.added.add(bench.stage.name_of(path))
    words = f"It was exported from {source.name}, as {kind}."
    calibrated = form.precision.calibrated
    bench.record(bench.stage.name_of(path), finding, "export", words, calibrated=calibrated)
    return path


def stand_in_for(bench: Bench, artifact: Artifact) -> Subject:
    """A converter's input cannot run, so a graph that can is made of its network."""
    graph = bench.workshop.new_folder() / "graph.pb"
    bench.workshop.call(artifact.backend, "exporting.stand_in", artifact.path, graph)
    bench.stage.set_witness(graph, f"runnable copy of {artifact.path.name}")
    surveys = bench.workshop.session.open(bench.stage.request)
    return next(s for survey in surveys for s in survey.subjects if s.export.artifact.path == graph)


def _kind(kind: str) -> tuple[str, Form]:
    tools = kinds()[kind].tools
    assert tools
    return tools.kinds[kind]


def _describe(
    bench: Bench, backend: Backend, source: Subject, path: Path, inherits: Path | None = None
) -> str:
    if not (backend.tools and r.WriteMetadata in backend.tools.mends):
        return ""
    facts = replace(description_of(source), inherits=inherits)
    return str(bench.workshop.mend(backend, path, facts))


def _by_suffix(artifact: Artifact) -> Backend:
    suffix = artifact.path.suffix.lower()
    for backend in BACKENDS:
        if backend.suffix == suffix and backend.tools and backend.tools.kinds:
            return backend
    raise CannotError("Nothing tells what format it was in. Export it again.")


def _form_by_its_ports(export: Export, backend: Backend) -> Form:
    """Return the form of a file that is no readable detector, as far as its input shows it."""
    assert backend.tools
    image = None
    with contextlib.suppress(Exception):  # it is damaged, in any way
        image = backend.ports(export.artifact.path)[0][0] if backend.ports else None
    dtype = export.declared.dtype or (image and image.dtype)
    forms = [form for _, form in backend.tools.kinds.values()] or [Form()]
    form = next((form for form in forms if form.dtype == dtype), forms[0])
    # An integer input with no scale takes plain pixels, and the network behind it is in float.
    in_float = image is not None and not image.quantization and form.precision.calibrated
    return replace(form, precision=Precision.FLOAT32) if in_float else form
