"""Describes each file of a release, and what is wrong with it on its face."""

from collections.abc import Iterator

from ssdgate.diagnosis.quantization import dummy_ranges, input_range
from ssdgate.findings import Cause, Check, Finding, Outcome
from ssdgate.formats.artifact import Artifact, Detector
from ssdgate.inspection.mo_config import check_mo_config
from ssdgate.inspection.snippet import write_snippet
from ssdgate.release.release import Release, Target
from ssdgate.report.build import contract_terms
from ssdgate.report.inspection import Description, Inspection
from ssdgate.report.model import verdict_of


def inspect_release(release: Release) -> Inspection:
    findings = [finding for target in release.targets for finding in _problems(target, release)]
    findings += _mo_configs(release)
    supporting = (
        Description(path=name, format=file.format, sha256=file.sha256, note=str(file.problem))
        for name, file in release.supporting.items()
    )
    return Inspection(
        verdict=verdict_of(findings),
        artifacts=(*map(_describe, release.targets), *supporting),
        findings=tuple(findings),
    )


def _describe(target: Target) -> Description:
    artifact, detector, contract = target.artifact, target.artifact.detector, target.contract
    if detector is None or contract is None:
        return Description(path=target.name, format=artifact.format, sha256=artifact.sha256)
    return Description(
        path=target.name,
        format=artifact.format,
        sha256=artifact.sha256,
        precision=detector.precision,
        contract=contract_terms(detector, contract),
        postprocessing=_postprocessing(detector),
        snippet=write_snippet(target.name, artifact.format, detector, contract),
    )


def _postprocessing(detector: Detector) -> str:
    nms = detector.nms
    if nms is None:
        return "not recognised" if detector.outputs else "none: it returns raw heads"
    limits = {"in all": nms.cap, "of a class": nms.class_cap, "into NMS for a class": nms.top_k}
    parts = [
        f"{'per-class' if nms.per_class else 'class-blind'} NMS at IoU {nms.iou:.2g}",
        f"score threshold {nms.score_threshold:.2g}",
        *(f"at most {limit} {scope}" for scope, limit in limits.items() if limit),
    ]
    return ", ".join(parts)


def _problems(target: Target, release: Release) -> Iterator[Finding]:
    artifact, detector = target.artifact, target.artifact.detector
    if misnamed := _misnamed(target.name, artifact):
        yield misnamed
    elif artifact.problem:
        yield artifact.problem.finding(target.name)
    else:
        yield Finding(Check.LOAD, target.name, Outcome.PASS, "It reads as an SSD. It was not run.")
    if detector:
        for found in (*input_range(detector, release.training), *dummy_ranges(detector)):
            yield Finding(
                Check.SHAPES, target.name, found.outcome, found.evidence, found.cause, found.fix
            )


def _misnamed(name: str, artifact: Artifact) -> Finding | None:
    """TensorFlow's tools go by the name or by a flag, and fail with a decoding error."""
    kind = artifact.format, artifact.path.suffix.lower()
    if kind == ("frozen_graph", ".pbtxt"):
        message = "It is a binary graph under a text name."
        fix = "Name it .pb, and give freeze_graph --input_binary."
        fix = (
            "Name it .pb. It is frozen already, so skip freeze_graph." if artifact.detector else fix
        )
    elif kind == ("text_graph", ".pb"):
        message = "It is a text graph under a binary name."
        fix = "Name it .pbtxt, or write it again with as_text=False."
    else:
        return None
    return Finding(Check.LOAD, name, Outcome.FAIL, message, Cause.TEXT_BINARY_MISMATCH, fix)


def _mo_configs(release: Release) -> Iterator[Finding]:
    graph = next((t for t in release.targets if t.artifact.format == "frozen_graph"), None)
    for name, config in release.mo_configs.items():
        if graph and graph.contract:
            size = graph.contract.size.value
            yield check_mo_config(name, config, graph.artifact.path, graph.name, size)
        else:
            message = "It was not checked: there is no frozen graph to hold it against."
            fix = "Give the frozen graph too."
            yield Finding(Check.MO_CONFIG, name, Outcome.INCONCLUSIVE, message, fix=fix)
