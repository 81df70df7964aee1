"""A sound file that its runtime's fast kernels compute wrongly."""

from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.findings import Cause

_FIXES = {
    "tflite": "Run it without the XNNPACK delegate (experimental_op_resolver_type="
    "OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES), or on another version of the runtime.",
    "openvino": "Quantize the float model with NNCF and overflow_fix=OverflowFix.ENABLE, or ship "
    "FP16: 8-bit sums can overflow on CPUs without VNNI.",
}


def faulty_kernels(pair: Pair) -> list[Diagnosis]:
    runtime = pair.own.detector.runtime
    if runtime not in _FIXES:
        return []
    theirs, plain = pair.sample(pair.reference), pair.own.with_plain_kernels()
    before = pair.compare(theirs, pair.sample(pair.own))
    after = pair.compare(theirs, pair.sample(plain, pair.corrected.get(pair.own)))
    if not (before and after and after.agrees and after.error < before.error / 2):
        return []
    what = "delegate" if runtime == "tflite" else "integer kernels"
    evidence = (
        f"The file is sound, but this runtime computes it wrongly: {before.measure} "
        f"{before.error:.2f}; {after.error:.2f} with the {what} off."
    )
    return [Diagnosis(Cause.RUNTIME_KERNELS, evidence, _FIXES[runtime])]
