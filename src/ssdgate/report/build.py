"""Builds the parts of a report that describe an evaluation, apart from its findings."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ssdgate.base.wording import CONFIG_NAME
from ssdgate.checks.answers import Latency, MeanAP, Measured
from ssdgate.checks.application import map_of_application, verdict_on
from ssdgate.diagnosis.application import Verdict
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.detector import METADATA, Detector
from ssdgate.graph.io_spec import IOSpec
from ssdgate.images.picture import width_by_height
from ssdgate.report.model import Accuracy, ArtifactEntry, ConfidentDetections, Images, Report, Term
from ssdgate.subjects.application import APPLICATION
from ssdgate.subjects.model import ModelSubject


def overview_of(evaluation: Evaluation) -> Report:
    release, images = evaluation.release, evaluation.images
    others = (
        ArtifactEntry(
            path=name,
            format=file.format,
            sha256=file.sha256,
            role="excluded" if name in release.excluded else "supporting",
            size_bytes=file.size,
        )
        for name, file in (release.supporting | release.excluded).items()
    )
    application = filter(None, [application_entry(evaluation)])
    return Report(
        verdict="inconclusive",
        images=Images(images.count, images.generated, tuple(images.unreadable)),
        labels=evaluation.class_names(),
        artifacts=(*map(entry_of, evaluation.cases), *application, *others),
        findings=(),
    )


def application_entry(evaluation: Evaluation, *, measured: bool = False) -> ArtifactEntry | None:
    """Return the entry of the user's application, if the request names one."""
    if not evaluation.release.request.has_application:
        return None
    verdict = verdict_on(evaluation) if measured else None
    accuracy = map_of_application(evaluation, verdict) if isinstance(verdict, Verdict) else None
    return ArtifactEntry(
        path=APPLICATION,
        format="application",
        sha256="",
        role="application",
        accuracy=Accuracy(**asdict(accuracy)) if accuracy else None,
    )


def entry_of(case: Case, measured: Sequence[Measured] = ()) -> ArtifactEntry:
    artifact, subject, group = case.export.model, case.subject, case.release.group
    latency = next((item for item in measured if isinstance(item, Latency)), None)
    accuracy = next((item for item in measured if isinstance(item, MeanAP)), None)
    comparison = case.measured.comparison
    heads = comparison.heads if comparison and comparison.anchors_correspond else None
    counts = case.measured.counts
    confident = ConfidentDetections(sum(counts), len(counts), sum(map(bool, counts)))
    return ArtifactEntry(
        path=case.export.name,
        format=artifact.format,
        sha256=artifact.sha256,
        role="reference" if case is case.reference else "export",
        command=case.export.command,
        precision=subject.detector.precision if subject.readable else None,
        runtime=subject.worker.facts if subject.readable else {},
        contract=_terms(subject) if subject.readable else {},
        size_bytes=artifact.size,
        latency_ms=latency.median_ms if latency else None,
        latency_p90_ms=latency.p90_ms if latency else None,
        load_ms=latency.load_ms if latency else None,
        accuracy=Accuracy(**asdict(accuracy)) if accuracy else None,
        score_error=heads.score_error if heads else None,
        box_error=heads.box_error if heads and heads.has_boxes else None,
        confident=confident if counts and not subject.detector.head.unknown_outputs else None,
        group=group,
        labels=case.class_names if group else None,
    )


def _terms(subject: ModelSubject) -> dict[str, Term]:
    terms = contract_terms(subject.detector, replace(subject.spec, box_units=subject.box_units))
    head = subject.detector.head
    if head.outputs is None and head.tensors and (head.takes_anchors or not head.classes):
        own = METADATA if head.coder else "the graph"
        decoder = subject.own_decoder or subject.shared_decoder
        undecoded = Term("none", "nothing gives them, so its heads are compared as tensors")
        if {"boxes", "corner_anchors"} & head.returned.keys():
            undecoded = Term("its own", "the graph")
        terms["anchors"] = undecoded
        if decoder and decoder.coder:
            source = own if subject.own_decoder else decoder.source
            terms["anchors"] = Term(str(len(decoder.coder.anchors)), source)
    return terms


def contract_terms(detector: Detector, spec: IOSpec) -> dict[str, Term]:
    outputs, tensor = detector.outputs, spec.input.tensor
    terms = {
        "input": Term(f"{tensor.label} {tensor.dtype} {spec.layout}", "the file"),
        "size": Term(width_by_height(spec.size.value), spec.size.source),
        "channels": Term(spec.channels.value, spec.channels.source),
        "normalization": Term(str(spec.scaling.value), spec.scaling.source),
        "resize": Term(spec.resize.value, spec.resize.source),
    }
    if spec.sides:
        words = "short side {}, long side up to {}".format(*spec.sides)
        terms["size"] = Term(words, spec.size.source)
        terms["resize"] = Term("keeps its aspect", "the image resizer in pipeline.config")
    if given := spec.input.nms_inputs:
        values = ", ".join(f"{other.tensor.label} = {other.value:g}" for other in given)
        terms["nms_inputs"] = Term(values, "usual values; the application chooses its own")
    roles = ", ".join(f"{role}: {t.label}" for role, t in detector.head.returned.items())
    raw = "a layout that is not known" if detector.head.unknown_outputs else "the graph's raw heads"
    terms["outputs"] = Term(roles, outputs.source if outputs else raw)
    declared = detector.head.network and detector.head.network.declared
    terms["head"] = Term(
        detector.head.name, f"declared in {CONFIG_NAME}" if declared else "the graph"
    )
    if outputs or not spec.box_units.guessed:
        terms["class_base"] = Term(str(spec.class_base.value), spec.class_base.source)
        terms["box_order"] = Term(spec.box_order.value, spec.box_order.source)
        terms["box_units"] = Term(spec.box_units.value, spec.box_units.source)
    return terms
