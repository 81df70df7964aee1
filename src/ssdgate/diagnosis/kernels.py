"""A sound file that its runtime's fast kernels compute wrongly."""

from ssdgate.base.findings import Cause
from ssdgate.diagnosis.experiment import Diagnosis, Experiment

_FIXES = {
    "tflite": "Run it without the XNNPACK delegate (experimental_op_resolver_type="
    "OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES), or on another version of the runtime.",
    "openvino": "Quantize the float model with NNCF and overflow_fix=OverflowFix.ENABLE, or ship "
    "FP16: 8-bit sums can overflow on CPUs without VNNI.",
}


def faulty_kernels(experiment: Experiment) -> list[Diagnosis]:
    usual = {runner: experiment.sample(runner) for runner in (experiment.reference, experiment.own)}
    before = experiment.compare(*usual.values())
    for suspect in (experiment.own, experiment.reference):
        runtime = suspect.detector.runtime
        if before is None or runtime not in _FIXES:
            continue
        plain = experiment.sample(suspect.with_plain_kernels(), experiment.corrected.get(suspect))
        after = experiment.compare(*(usual | {suspect: plain}).values())
        if after and not after.heads_broken and after.error < before.error / 2:
            evidence = (
                f"The file is sound, but this runtime computes it wrongly: {before.measure} "
                f"{before.error:.2f}; {after.error:.2f} with the "
                f"{'delegate' if runtime == 'tflite' else 'integer kernels'} off."
            )
            in_reference = suspect is experiment.reference
            return [
                Diagnosis(
                    Cause.RUNTIME_KERNELS, evidence, _FIXES[runtime], in_reference=in_reference
                )
            ]
    return []
