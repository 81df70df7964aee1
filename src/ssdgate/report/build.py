"""From a survey and its findings to a report."""

from collections.abc import Sequence

from ssdgate.findings import Finding
from ssdgate.formats.artifact import Detector
from ssdgate.release.contract import Contract
from ssdgate.report.model import ArtifactEntry, Images, Report, Term, verdict_of
from ssdgate.survey.observed import Observed
from ssdgate.survey.runner import Runner
from ssdgate.survey.survey import Survey


def build_report(survey: Survey, findings: Sequence[Finding]) -> Report:
    supporting = (
        ArtifactEntry(path=name, format=file.format, sha256=file.sha256, role="supporting")
        for name, file in survey.release.supporting.items()
    )
    excluded = (
        ArtifactEntry(path=name, format=file.format, sha256=file.sha256, role="excluded")
        for name, file in survey.release.excluded.items()
    )
    return Report(
        verdict=verdict_of(findings),
        images=Images(survey.pictures, survey.generated, tuple(survey.unreadable)),
        labels=survey.class_names(),
        artifacts=(
            *(_entry(o, o is survey.reference) for o in survey.observed),
            *supporting,
            *excluded,
        ),
        findings=tuple(dict.fromkeys(findings)),
    )


def _entry(observed: Observed, is_reference: bool) -> ArtifactEntry:
    artifact, runner = observed.target.artifact, observed.runner
    return ArtifactEntry(
        path=observed.target.name,
        format=artifact.format,
        sha256=artifact.sha256,
        role="reference" if is_reference else "export",
        command=observed.target.command,
        precision=runner.detector.precision if runner else None,
        runtime=runner.worker.facts if runner else {},
        contract=_terms(runner) if runner else {},
        latency_ms=observed.latency_ms,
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
        "size": Term("{1}x{0}".format(*contract.size.value), contract.size.source),
        "channels": Term(contract.channels.value, contract.channels.source),
        "normalization": Term(str(contract.scaling.value), contract.scaling.source),
        "resize": Term(contract.resize.value, contract.resize.source),
    }
    if returned := outputs or taps:
        roles = ", ".join(f"{role}: {t.label}" for role, t in returned.tensors.items())
        terms["outputs"] = Term(roles, outputs.source if outputs else "the graph's raw heads")
    if outputs:
        terms["class_base"] = Term(str(contract.listing.class_base), outputs.source)
        terms["box_order"] = Term("xyxy" if contract.listing.x_first else "yxyx", outputs.source)
    return terms
