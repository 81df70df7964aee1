"""Describes each file of a release, and the faults that show without running it."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from ssdgate.base import limits
from ssdgate.base.findings import Check, Finding, passes
from ssdgate.checks.static import declarations
from ssdgate.checks.static.omissions import unknown_layout, unread_files
from ssdgate.checks.static.targets import check_mo_configs, check_targets, describe_oldest
from ssdgate.diagnosis.ranges import (
    dummy_ranges,
    input_range,
    metadata_range,
    shared_range,
    unusual_range,
)
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.graph.graph import Tensor
from ssdgate.release.release import Export, Release
from ssdgate.release.waivers import apply_waivers
from ssdgate.report.build import contract_terms
from ssdgate.report.inspection import Description, Inspection, Port
from ssdgate.report.model import verdict_of
from ssdgate.report.snippet import write_snippet


def inspect_release(release: Release) -> Inspection:
    findings = [finding for export in release.exports for finding in _problems(release, export)]
    findings += (release.finding(Check.MO_CONFIG, None, j) for j in check_mo_configs(release))
    findings += (release.finding(Check.TARGET, None, j) for j in check_targets(release))
    findings += (release.finding(Check.EVIDENCE, None, j) for j in unread_files(release))
    findings = [*apply_waivers(findings, release)]
    exports = (_describe(export, part) for part in release.parts for export in part.exports)
    supporting = (_outline(n, file, str(file.problem)) for n, file in release.supporting.items())
    excluded = (_outline(n, file, "It is excluded.") for n, file in release.excluded.items())
    first = release.exports[0].model.detector
    return Inspection(
        verdict=verdict_of(findings),
        artifacts=(*exports, *supporting, *excluded),
        findings=tuple(findings),
        labels=release.class_names(
            *filter(None, [first.outputs.classes] if first and first.outputs else [])
        ),
    )


def _outline(name: str, model: ModelFile, note: str | None = None) -> Description:
    """Return the inputs and outputs of any file that parses, whether or not it is a detector."""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    # A file that does not parse is reported by its `problem`.
    with contextlib.suppress(Exception):
        if model.file_format.ports and model.size <= limits.MODEL_BYTES:
            inputs, outputs = model.file_format.ports(model.path)
    detector = model.detector
    known = detector.head.returned if detector and not detector.head.unknown_outputs else {}
    roles = {tensor.ref: role for role, tensor in known.items()}
    return Description(
        path=name,
        format=model.format,
        sha256=model.sha256,
        note=note,
        inputs=tuple(Port(t.label, t.dtype, t.shape, t.quantization) for t in inputs),
        outputs=tuple(
            Port(t.label, t.dtype, t.shape, t.quantization, roles.get(t.ref)) for t in outputs
        ),
    )


def _describe(export: Export, release: Release) -> Description:
    model, detector, spec = export.model, export.model.detector, export.spec
    if detector is None:
        return _outline(export.name, model)
    return replace(
        _outline(export.name, model),
        precision=detector.precision,
        contract=contract_terms(detector, spec),
        postprocessing=_postprocessing(detector),
        oldest_runtime=describe_oldest(export),
        highest_score=detector.score_range().highest,
        snippet=write_snippet(export, release),
    )


def _postprocessing(detector: Detector) -> str:
    nms = detector.nms
    if nms is None:
        has_outputs = detector.outputs or detector.head.unknown_outputs
        return "not recognised" if has_outputs else "none: it returns raw heads"
    limits = {
        "in all": nms.max_detections,
        "of a class": nms.max_per_class,
        "into NMS for a class": nms.top_k,
    }
    parts = [
        f"{'per-class' if nms.per_class else 'class-blind'} NMS at IoU {nms.iou:.2g}",
        f"score threshold {nms.score_threshold:.2g}",
        *(f"at most {limit} {scope}" for scope, limit in limits.items() if limit),
    ]
    if (stated := detector.metadata.score_threshold) is not None:
        parts.append(f"a further score threshold of {stated:.2g} in its metadata")
    return ", ".join(parts)


def _problems(release: Release, export: Export) -> Iterator[Finding]:
    problem, detector = export.model.problem, export.model.detector
    if problem:
        yield release.finding(problem.check, export.name, problem.judgement)
    if detector is None:
        return
    by_check = {
        Check.LOAD: [
            unknown_layout(detector)
            or passes(f"Its head is that of {detector.head.title}. It was not run.")
        ],
        Check.SHAPES: [
            *input_range(detector, export.training),
            *unusual_range(detector, export.training),
            *metadata_range(detector, export.training),
            *dummy_ranges(detector),
            *shared_range(detector),
        ],
        Check.CONTRACT: [found for judge in declarations.ALL for found in judge(export)],
    }
    for check, judgements in by_check.items():
        yield from (release.finding(check, export.name, judgement) for judgement in judgements)
