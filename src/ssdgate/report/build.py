"""What a report says of a survey, apart from the findings."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ssdgate.checks.answers import Latency, MeanAP, Measured
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.detector import METADATA, Detector
from ssdgate.images.picture import width_by_height
from ssdgate.release.spec import IOSpec
from ssdgate.report.model import Accuracy, ArtifactEntry, Images, Report, Term
from ssdgate.subjects.model import ModelSubject


def overview_of(evaluation: Evaluation) -> Report:
    release = evaluation.release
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
    return Report(
        verdict="inconclusive",
        images=Images(evaluation.pictures, evaluation.generated, tuple(evaluation.unreadable)),
        labels=evaluation.class_names(),
        artifacts=(*(entry_of(case) for case in evaluation.cases), *others),
        findings=(),
    )


def entry_of(case: Case, measured: Sequence[Measured] = ()) -> ArtifactEntry:
    artifact, subject, group = case.export.model, case.subject, case.evaluation.release.group
    latency = next((item for item in measured if isinstance(item, Latency)), None)
    accuracy = next((item for item in measured if isinstance(item, MeanAP)), None)
    comparison = case.measured.comparison
    heads = comparison.heads if comparison and comparison.anchors_correspond else None
    return ArtifactEntry(
        path=case.export.name,
        format=artifact.format,
        sha256=artifact.sha256,
        role="reference" if case is case.evaluation.reference else "export",
        command=case.export.command,
        precision=subject.detector.precision if subject else None,
        runtime=subject.worker.facts if subject else {},
        contract=_terms(subject) if subject else {},
        size_bytes=artifact.size,
        latency_ms=latency.median_ms if latency else None,
        latency_p90_ms=latency.p90_ms if latency else None,
        load_ms=latency.load_ms if latency else None,
        accuracy=Accuracy(**asdict(accuracy)) if accuracy else None,
        score_error=heads.score_error if heads else None,
        box_error=heads.box_error if heads and heads.has_boxes else None,
        group=group,
        labels=case.class_names if group else None,
    )


def _terms(subject: ModelSubject) -> dict[str, Term]:
    terms = contract_terms(subject.detector, replace(subject.spec, box_units=subject.box_units))
    if subject.detector.outputs is None and subject.detector.heads:
        own = METADATA if subject.detector.heads.coder else "the graph"
        lent = (
            replace(subject.own_decoder, source=own)
            if subject.own_decoder
            else subject.shared_decoder
        )
        undecoded = Term("none", "nothing gives them, so its heads are compared as tensors")
        if {"boxes", "corner_anchors"} & subject.detector.returned.keys():
            undecoded = Term("its own", "the graph")
        terms["anchors"] = (
            Term(str(len(lent.coder.anchors)), lent.source) if lent and lent.coder else undecoded
        )
    return terms


def contract_terms(detector: Detector, contract: IOSpec) -> dict[str, Term]:
    outputs, tensor = detector.outputs, contract.input.tensor
    terms = {
        "input": Term(f"{tensor.label} {tensor.dtype} {contract.input.layout}", "the file"),
        "size": Term(width_by_height(contract.size.value), contract.size.source),
        "channels": Term(contract.channels.value, contract.channels.source),
        "normalization": Term(str(contract.scaling.value), contract.scaling.source),
        "resize": Term(contract.resize.value, contract.resize.source),
    }
    if contract.sides:
        words = "short side {}, long side up to {}".format(*contract.sides)
        terms["size"] = Term(words, contract.size.source)
        terms["resize"] = Term("keeps its aspect", "the image resizer in pipeline.config")
    roles = ", ".join(f"{role}: {t.label}" for role, t in detector.returned.items())
    raw = "a layout that is not known" if detector.unknown_outputs else "the graph's raw heads"
    terms["outputs"] = Term(roles, outputs.source if outputs else raw)
    if outputs:
        terms["class_base"] = Term(str(contract.layout.class_base), outputs.source)
        terms["box_order"] = Term(contract.layout.box_order, outputs.source)
        terms["box_units"] = Term(contract.box_units.value, contract.box_units.source)
    return terms
