"""A sound file that its runtime's fast kernels compute wrongly."""

from ssdgate.base.findings import Cause, Figure, Judgement, fails
from ssdgate.base.remedies import AvoidFastKernels
from ssdgate.diagnosis.pair import Pair


def faulty_kernels(pair: Pair) -> list[Judgement]:
    before = pair.compare()
    for suspect in (pair.own, pair.reference):
        if before is None or not (fast_kernels := suspect.worker.runtime.fast_kernels):
            continue
        plain = suspect.with_plain_kernels().predict(
            pair.images.sample, pair.corrected.get(suspect)
        )
        after = pair.compare({suspect: plain})
        if after and not (before.agrees or after.heads_broken) and after.error < before.error / 2:
            evidence = (
                f"The file is sound, but this runtime computes it wrongly: {before.measure} "
                f"{before.error:.2f}; {after.error:.2f} with the {fast_kernels} off."
            )
            name = suspect.name
            figure = Figure(before.measure, before.error, before.tolerance.scores.fine, after.error)
            cause = Cause.RUNTIME_KERNELS
            return [fails(evidence, AvoidFastKernels(), cause, about=name, figure=figure)]
    return []
