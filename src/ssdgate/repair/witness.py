"""What a repair of the reference itself is proved against: the original, or its float twin."""

import contextlib

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, ModelError
from ssdgate.formats.edits import InFloat
from ssdgate.repair import in_place
from ssdgate.repair.bench import Bench
from ssdgate.repair.ladder import open_findings
from ssdgate.repair.prospects import FOR_A_HOST


def call_a_witness(bench: Bench) -> bool:
    """Returns whether there is one now, so that the copy must be gated again."""
    found = open_findings(bench)
    if not found or bench.stage.aside or len(bench.evaluations) > 1:
        return False
    case = bench.evaluations[0].same_network[0]
    artifact, findings = case.export.model, found.get(case.name, [])
    if not (findings and artifact.detector) or case.problem:
        return False
    of_ranges = [finding for finding in findings if finding.cause in in_place.OF_RANGES]
    faithful = [
        finding
        for finding in findings
        if _leaves_its_heads(finding, bool(artifact.file_format.hosts))
    ]
    # An original with any other fault would be a false witness.
    if len(of_ranges) + len(faithful) < len(findings):
        return False
    with contextlib.suppress(CannotError, ModelError):  # the repair will meet the same
        copy = bench.workshop.copy(artifact.file_format, artifact.path)
        if of_ranges:
            in_place.set_ranges(bench, case, copy, of_ranges)  # of its input and outputs
            bench.workshop.patch(artifact.file_format, copy, InFloat())
            bench.stage.calibration_images = bench.calibration.calibration_images
        bench.stage.originals[copy] = bench.stage.originals.get(artifact.path, artifact.path)
        bench.stage.set_witness(copy, "float twin" if of_ranges else "original")
        return True
    return False


def _leaves_its_heads(finding: Finding, suits_hosts: bool) -> bool:
    for_a_target = finding.cause is Cause.VERSION_SKEW or (
        finding.cause in FOR_A_HOST and suits_hosts
    )
    return isinstance(finding.remedy, r.SetNms) or (finding.check is Check.TARGET and for_a_target)
