"""A repair of the reference itself is verified against the original, or its dequantized model."""

import contextlib

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Check, Finding, ModelError
from ssdgate.formats.edits import InFloat
from ssdgate.repair.patches import set_ranges
from ssdgate.repair.planner import HOST_CAUSES, RANGE_CAUSES, open_findings
from ssdgate.repair.rounds import Fault, RepairRound


def add_proxy_reference(current: RepairRound) -> bool:
    """Add a proxy reference if the reference itself needs repair, and return whether it did."""
    found, copy = open_findings(current), current.copy
    if not found or copy.proxy_folders or len(current.evaluations) > 1:
        return False
    case = current.evaluations[0].same_network[0]
    model = case.export.model
    # A low mAP is only a symptom of the other findings.
    findings = [f for f in found.get(case.name, []) if f.cause is not Cause.ACCURACY_DROP]
    if not (findings and model.detector) or case.problem:
        return False
    range_faults = [finding for finding in findings if finding.cause in RANGE_CAUSES]
    shared = [finding for finding in findings if finding.cause is Cause.SHARED_RANGE]
    harmless = [f for f in findings if _leaves_network_unchanged(f, bool(model.file_format.hosts))]
    if len(range_faults) + len(shared) + len(harmless) < len(findings):
        return False  # the proxy would have the remaining fault too
    with contextlib.suppress(CannotError, ModelError):  # the repair will report the same error
        proxy = current.session.copy_model(model.file_format, model.path)
        if shared:
            current.session.patch(model.file_format, proxy, r.DecodeInFloat())
        if range_faults:
            # Its input and outputs stay quantized, so they need correct ranges.
            set_ranges(Fault(current, case.name, range_faults), proxy)
            copy.calibration_images = current.calibration.used
        if in_float := bool(range_faults or shared):
            current.session.patch(model.file_format, proxy, InFloat())
        copy.originals[proxy] = copy.originals.get(model.path, model.path)
        copy.set_proxy_reference(proxy, "dequantized" if in_float else "original")
        return True
    return False


def _leaves_network_unchanged(finding: Finding, suits_hosts: bool) -> bool:
    for_a_host = finding.cause in HOST_CAUSES and suits_hosts
    for_a_target = finding.cause is Cause.VERSION_SKEW or for_a_host
    return isinstance(finding.remedy, r.SetNms) or (finding.check is Check.TARGET and for_a_target)
