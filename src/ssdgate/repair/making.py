"""New files from a sound one."""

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
from ssdgate.formats.export_job import ExportJob, Form, Source
from ssdgate.formats.host_limits import needs_class_blind_nms
from ssdgate.formats.model_file import FileFormat
from ssdgate.release.release import Export
from ssdgate.repair.bench import Bench
from ssdgate.repair.calibration import allow_every_score

_USUAL_SLOTS = 10


class NameTakenError(CannotError):
    """A new model's file would have the name of a file that must stay."""


def choose_source(file_format: FileFormat, candidates: Sequence[Case]) -> Case:
    """Return the first candidate that a file of this format can be made from.

    `candidates` are known to be right, and the most faithful comes first.
    """
    formats = file_format.tools.sources if file_format.tools else ()
    if not formats:
        raise CannotError("ssdgate cannot write files of its format. Export it again.")
    floats = [
        case
        for case in candidates
        if (detector := case.export.model.detector)
        and (not detector.precision.quantized or case.export.model.source_rank is not None)
    ]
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
        f"{wanted} file from. Export it again, or add a sound model in one of these formats: "
        f"{listed}."
    )


def form_of(export: Export) -> Form:
    detector, fed = export.detector, export.spec
    roles = {tensor.ref: role for role, tensor in detector.returned.items()}
    ports = export.model.file_format.ports
    ordered = all(tensor.position is not None for tensor in detector.returned.values())
    outputs = ports(export.model.path)[1] if ports and ordered else detector.returned.values()
    return Form(
        precision=detector.precision,
        dtype=fed.input.tensor.dtype,
        layout=fed.input.layout,
        channels=fed.channels.value,
        scaling=fed.scaling.value,
        input_name=fed.input.tensor.label,
        outputs=[(roles.get(tensor.ref, "other"), tensor) for tensor in outputs],
        class_base=fed.layout.class_base,
        logits=bool(not detector.outputs and detector.heads and detector.heads.logits),
    )


def network_scaling(export: Export) -> Scaling:
    return export.detector.input.own_scaling or export.training.scaling.value


def description_of(case: Case) -> Describe:
    """What host libraries must do to pixels, and a name for each class."""
    names = case.class_names
    classes = max(
        [*(case.subject.class_counts[:1] if case.subject else ()), *(n + 1 for n in names)],
        default=0,
    )
    labels = [names.get(number, "???") for number in range(classes)] if names else []
    return Describe(network_scaling(case.export), labels)


def make(
    bench: Bench,
    file_format: FileFormat,
    source: Case,
    form: Form,
    output: Path,
    *,
    replacing: Export | None = None,
) -> None:
    """Export `source` to `output`. Nothing is written unless all of it is.

    Raises `NameTakenError` if one of its files would overwrite a part of another model.
    """
    workshop, calibration = bench.workshop, bench.calibration
    facts = _facts(source)
    pixels = []
    if form.precision.calibrated:
        fed = source.export.spec
        pixels = [p.resized(facts.size, fed.resize.value, fed.fill) for p in calibration.pictures()]
    folder, own = workshop.new_folder(), replacing.detector.nms if replacing else None
    targets = (target.name for target in source.evaluation.release.targets)
    class_blind = bool(file_format.hosts) and needs_class_blind_nms(targets)
    job = ExportJob(
        source=facts,
        form=form,
        nms=_settings(facts.nms, own, class_blind=class_blind),
        output=folder / output.name,
        replaces=replacing.model.path if replacing else None,
        pixels=pixels,
    )
    workshop.export(file_format, job)
    if form.precision.calibrated:
        allow_every_score(workshop, file_format, job.output)
    files = {output.parent / file.name: file for file in folder.iterdir()}
    old = [output, *file_format.companions(output)] if output.exists() else []
    others = bench.stage.needed_by_others(old)
    if taken := [file for file in files if file in others or (file.exists() and file not in old)]:
        raise NameTakenError(f"A new export would overwrite {taken[0].name}. Rename the file.")
    bench.stage.remove(old)
    for target, file in files.items():
        shutil.copyfile(file, target)


def _facts(case: Case) -> Source:
    case.evaluation.prepare([case])
    export, subject = case.export, case.subject
    if case.problem or subject is None:
        raise CannotError(f"Its source, {case.name}, does not run. {case.problem}")
    if export.spec.sides or export.spec.size.guessed:
        raise CannotError(
            f"Its source, {case.name}, has no fixed size. Give a pipeline.config with a "
            "fixed_shape_resizer, and export the checkpoint with that."
        )
    decoding, pipelines = (
        subject.own_decoder or subject.shared_decoder,
        case.evaluation.release.pipelines,
    )
    configured = (pipeline.nms for pipeline in pipelines.values() if pipeline.nms)
    return Source(
        path=export.model.path,
        format=export.model.format,
        form=form_of(export),
        size=export.spec.network_size,
        network_scaling=network_scaling(export),
        coder=decoding.coder if decoding else None,
        classes=(decoding and decoding.classes) or next(iter(subject.class_counts), None),
        converter=decoding.converter if decoding else None,
        nms=subject.predict_one(case.evaluation.first_picture).nms or next(configured, USUAL_NMS),
    )


def _settings(source: Nms, own: Nms | None, *, class_blind: bool) -> Nms:
    """Return the NMS of a new file. `own` is that of the file it replaces.

    With `class_blind` a target can crash on per-class NMS, which is then kept only if the old file
    had it.
    """
    # Applications allocate by the old file's cap.
    max_detections = (
        own.max_detections
        if own and (own.max_detections or 0) >= _USUAL_SLOTS
        else source.max_detections
    )
    threshold = (own if own and own.score_threshold <= CONFIDENT else source).score_threshold
    if class_blind and not (own and own.per_class):
        # The threshold is not raised, because class-blind NMS leaves unused rows unwritten.
        return replace(
            source, per_class=False, max_detections=max_detections, score_threshold=threshold
        )
    # Faint candidates only slow NMS down.
    return replace(
        source, max_detections=max_detections, score_threshold=max(threshold, LEAVES_SLOTS)
    )
