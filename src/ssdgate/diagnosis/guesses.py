"""Whether the reference itself is fed rightly, where nothing documents its input range."""

from dataclasses import replace

from ssdgate.base.findings import Cause, Judgement, fails, inconclusive
from ssdgate.base.remedies import Declare, Recalibrate
from ssdgate.base.scaling import (
    COMMON_SCALINGS,
    IMAGENET,
    SIGNED_UNIT,
    USUAL_CALIBRATION_GAP,
    Scaling,
    calibration_gap,
)
from ssdgate.base.wording import declaring
from ssdgate.detection.types import CONFIDENT
from ssdgate.diagnosis.pair import Pair

_PICTURES = 32
# docs/causes.md has the measurements.
_TIMES_AS_MANY, _LEAST = 3, 20


def weigh_range(pair: Pair, found: list[Judgement]) -> list[Judgement]:
    """`found` is what speaks against the export's calibrated range so far."""
    training, fed = pair.case.export.training, pair.reference.spec
    calibrated = pair.own.detector.input.calibrated
    if calibrated is None or pair.evaluation.generated or fed.scaling.declared:
        return found
    if fed.scaling.value != training.scaling.value:
        return found
    fitting = (
        s for s in COMMON_SCALINGS if calibration_gap(calibrated, s) <= USUAL_CALIBRATION_GAP
    )
    own = next(fitting, None)
    undocumented = training.by_convention or training.from_metadata
    if found and undocumented and own and (proof := _does_better(pair, own)):
        evidence = f"It is quantized for {own}, against {training.scaling.source}. But {proof}."
        return [inconclusive(evidence, Declare(scaling=own), about=pair.reference_case.name)]
    unproved = training.from_calibration or training.from_metadata
    usual = (IMAGENET, SIGNED_UNIT) if training.from_pytorch else (SIGNED_UNIT,)
    for scaling in usual if unproved and not found else ():
        if proof := _does_better(pair, scaling):
            evidence = f"Its input is quantized for {Scaling.between(*calibrated)}, but {proof}."
            also = (
                f"If training did use that range, {declaring(Declare(scaling=fed.scaling.value))}."
            )
            fix = Recalibrate("wrong-range", scaling)
            return [fails(evidence, fix, Cause.INPUT_RANGE, also=also)]
    return found


def _does_better(pair: Pair, scaling: Scaling) -> str | None:
    """A network that is fed too faint an image finds the same objects, and fewer of them."""
    reference, fed = pair.reference, pair.reference.spec
    if scaling == fed.scaling.value:
        return None
    other = replace(fed, scaling=replace(fed.scaling, value=scaling))
    now = then = kept = 0
    for usual, changed in pair.both_ways(reference, other, _PICTURES):
        if usual.candidates and changed.candidates and not changed.violations:
            before, after = (
                prediction.candidates.scores >= CONFIDENT
                for prediction in (usual, changed)
                if prediction.candidates
            )
            now, then, kept = now + before.sum(), then + after.sum(), kept + (before & after).sum()
    if then < max(_LEAST, _TIMES_AS_MANY * now) or 2 * kept <= now:
        return None
    return (
        f"in float it has {then} confident scores when fed {scaling}, and only {now} when fed "
        f"{fed.scaling.value}"
    )
