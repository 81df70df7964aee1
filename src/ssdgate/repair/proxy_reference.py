"""What a repair of the reference itself is proved against: the original, or its float twin."""

import contextlib

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, ModelError
from ssdgate.formats.edits import InFloat
from ssdgate.repair import patches
from ssdgate.repair.planner import open_findings
from ssdgate.repair.repairable import FOR_A_HOST
from ssdgate.repair.rounds import RepairRound


def add_proxy_reference(current: RepairRound) -> bool:
    """Returns whether there is one now, so that the copy must be gated again."""
    found = open_findings(current)
    if not found or current.copy.proxy_folders or len(current.evaluations) > 1:
        return False
    case = current.evaluations[0].same_network[0]
    model, findings = case.export.model, found.get(case.name, [])
    if not (findings and model.detector) or case.problem:
        return False
    range_faults = [finding for finding in findings if finding.cause in patches.RANGE_CAUSES]
    harmless = [
        finding
        for finding in findings
        if _leaves_network_unchanged(finding, bool(model.file_format.hosts))
    ]
    # An original with any other fault would be a false witness.
    if len(range_faults) + len(harmless) < len(findings):
        return False
    with contextlib.suppress(CannotError, ModelError):  # the repair will meet the same
        proxy = current.session.copy_model(model.file_format, model.path)
        if range_faults:
            patches.set_ranges(current, case, proxy, range_faults)  # of its input and outputs
            current.session.patch(model.file_format, proxy, InFloat())
            current.copy.calibration_images = current.calibration.used
        current.copy.originals[proxy] = current.copy.originals.get(model.path, model.path)
        current.copy.set_proxy_reference(proxy, "float twin" if range_faults else "original")
        return True
    return False


def _leaves_network_unchanged(finding: Finding, suits_hosts: bool) -> bool:
    for_a_target = finding.cause is Cause.VERSION_SKEW or (
        finding.cause in FOR_A_HOST and suits_hosts
    )
    return isinstance(finding.remedy, r.SetNms) or (finding.check is Check.TARGET and for_a_target)
