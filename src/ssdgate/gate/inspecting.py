"""Describes each file of a release, and what is wrong with it on its face."""

from collections.abc import Iterator

from ssdgate.base.findings import Check, Finding, passes
from ssdgate.formats.detector import Detector
from ssdgate.inspection import declarations
from ssdgate.inspection.platforms import check_mo_configs, check_platforms
from ssdgate.inspection.ranges import dummy_ranges, input_range, odd_range
from ssdgate.inspection.snippet import write_snippet
from ssdgate.inspection.versions import describe_oldest
from ssdgate.release.release import Export, Release
from ssdgate.release.waivers import apply_waivers
from ssdgate.report.build import contract_terms
from ssdgate.report.inspection import Description, Inspection
from ssdgate.report.model import verdict_of


def inspect_release(release: Release) -> Inspection:
    findings = [finding for export in release.exports for finding in _problems(release, export)]
    findings += (release.finding(Check.MO_CONFIG, None, j) for j in check_mo_configs(release))
    findings += (release.finding(Check.TARGET, None, j) for j in check_platforms(release))
    findings = [*apply_waivers(findings, release)]
    supporting = (
        Description(path=name, format=file.format, sha256=file.sha256, note=str(file.problem))
        for name, file in release.supporting.items()
    )
    excluded = (
        Description(path=name, format=file.format, sha256=file.sha256, note="It is excluded.")
        for name, file in release.excluded.items()
    )
    first = release.exports[0].artifact.detector
    return Inspection(
        verdict=verdict_of(findings),
        artifacts=(*map(_describe, release.exports), *supporting, *excluded),
        findings=tuple(findings),
        labels=release.class_names(
            *filter(None, [first.outputs.classes] if first and first.outputs else [])
        ),
    )


def _describe(export: Export) -> Description:
    artifact, detector, contract = export.artifact, export.artifact.detector, export.contract
    if detector is None or contract is None:
        return Description(path=export.name, format=artifact.format, sha256=artifact.sha256)
    return Description(
        path=export.name,
        format=artifact.format,
        sha256=artifact.sha256,
        precision=detector.precision,
        contract=contract_terms(detector, contract),
        postprocessing=_postprocessing(detector),
        oldest_runtime=describe_oldest(artifact),
        snippet=write_snippet(export),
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


def _problems(release: Release, export: Export) -> Iterator[Finding]:
    problem, detector = export.artifact.problem, export.artifact.detector
    if problem:
        yield problem.finding(export.name)
    if detector is None:
        return
    said = {
        Check.LOAD: [passes("It reads as an SSD. It was not run.")],
        Check.SHAPES: [
            *input_range(detector, export.training),
            *odd_range(detector, export.training),
            *dummy_ranges(detector),
        ],
        Check.CONTRACT: [found for judge in declarations.ALL for found in judge(export)],
    }
    for check, judgements in said.items():
        yield from (release.finding(check, export.name, judgement) for judgement in judgements)
