"""What a report says of a survey, apart from the findings."""

from dataclasses import asdict

from ssdgate.formats.artifact import Detector
from ssdgate.images.picture import width_by_height
from ssdgate.release.contract import Contract
from ssdgate.report.model import Accuracy, ArtifactEntry, Images, Report, Term
from ssdgate.survey.measurements import Observed
from ssdgate.survey.runner import Runner
from ssdgate.survey.survey import Survey


def overview_of(survey: Survey) -> Report:
    release = survey.release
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
        images=Images(survey.pictures, survey.generated, tuple(survey.unreadable)),
        labels=survey.class_names(),
        artifacts=(*(entry_of(survey, observed) for observed in survey.observed), *others),
        findings=(),
    )


def entry_of(survey: Survey, observed: Observed) -> ArtifactEntry:
    artifact, runner, latency = observed.export.artifact, observed.runner, observed.latency
    return ArtifactEntry(
        path=observed.export.name,
        format=artifact.format,
        sha256=artifact.sha256,
        role="reference" if observed is survey.reference else "export",
        command=observed.export.command,
        precision=runner.detector.precision if runner else None,
        runtime=runner.worker.facts if runner else {},
        contract=_terms(runner) if runner else {},
        size_bytes=artifact.size,
        latency_ms=latency.median_ms if latency else None,
        latency_p90_ms=latency.p90_ms if latency else None,
        load_ms=latency.load_ms if latency else None,
        accuracy=Accuracy(**asdict(observed.accuracy)) if observed.accuracy else None,
    )


def _terms(runner: Runner) -> dict[str, Term]:
    terms = contract_terms(runner.detector, runner.contract)
    if runner.detector.outputs is None:
        lent = runner.borrowed
        undecoded = Term("none", "nothing gives them, so its heads are compared as tensors")
        terms["anchors"] = (
            Term(str(len(lent.coder.anchors)), lent.source) if lent and lent.coder else undecoded
        )
    return terms


def contract_terms(detector: Detector, contract: Contract) -> dict[str, Term]:
    outputs, taps = detector.outputs, detector.heads
    tensor = contract.input.tensor
    terms = {
        "input": Term(f"{tensor.label} {tensor.dtype} {contract.input.layout}", "the file"),
        "size": Term(width_by_height(contract.size.value), contract.size.source),
        "channels": Term(contract.channels.value, contract.channels.source),
        "normalization": Term(str(contract.scaling.value), contract.scaling.source),
        "resize": Term(contract.resize.value, contract.resize.source),
    }
    if returned := outputs or taps:
        roles = ", ".join(f"{role}: {t.label}" for role, t in returned.tensors.items())
        terms["outputs"] = Term(roles, outputs.source if outputs else "the graph's raw heads")
    if outputs:
        terms["class_base"] = Term(str(contract.layout.class_base), outputs.source)
        terms["box_order"] = Term(contract.layout.box_order, outputs.source)
    return terms
