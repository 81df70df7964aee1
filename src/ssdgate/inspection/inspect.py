"""Describes each file of a release, and what is wrong with it on its face."""

from collections.abc import Iterator

from ssdgate.compatibility.platforms import check_mo_configs, check_platforms
from ssdgate.compatibility.runtimes import describe_oldest
from ssdgate.diagnosis.case import as_findings
from ssdgate.diagnosis.declarations import check_declaration
from ssdgate.diagnosis.quantization import dummy_ranges, input_range, odd_range
from ssdgate.findings import Check, Finding, Outcome
from ssdgate.formats.artifact import Detector
from ssdgate.inspection.snippet import write_snippet
from ssdgate.release.release import Release, Target
from ssdgate.report.build import contract_terms
from ssdgate.report.inspection import Description, Inspection
from ssdgate.report.model import verdict_of
from ssdgate.waivers import apply_waivers


def inspect_release(release: Release) -> Inspection:
    findings = [finding for target in release.targets for finding in _problems(target)]
    findings += [*check_mo_configs(release), *check_platforms(release)]
    findings = [*apply_waivers(findings, release)]
    supporting = (
        Description(path=name, format=file.format, sha256=file.sha256, note=str(file.problem))
        for name, file in release.supporting.items()
    )
    excluded = (
        Description(path=name, format=file.format, sha256=file.sha256, note="It is excluded.")
        for name, file in release.excluded.items()
    )
    first = release.targets[0].artifact.detector
    return Inspection(
        verdict=verdict_of(findings),
        artifacts=(*map(_describe, release.targets), *supporting, *excluded),
        findings=tuple(findings),
        labels=release.class_names(
            *filter(None, [first.outputs.classes] if first and first.outputs else [])
        ),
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
        oldest_runtime=describe_oldest(detector),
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


def _problems(target: Target) -> Iterator[Finding]:
    problem, detector = target.artifact.problem, target.artifact.detector
    if problem:
        yield problem.finding(target.name)
    if detector:
        yield Finding(Check.LOAD, target.name, Outcome.PASS, "It reads as an SSD. It was not run.")
        ranges = (
            *input_range(detector, target.training),
            *odd_range(detector, target.training),
            *dummy_ranges(detector),
        )
        yield from as_findings(ranges, Check.SHAPES, target.name)
        yield from check_declaration(target)
