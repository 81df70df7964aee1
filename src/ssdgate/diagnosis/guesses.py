"""Whether the reference itself is fed rightly, where nothing documents its input range."""

import math
from functools import cache

from ssdgate.base.findings import Cause, Judgement, fails, inconclusive
from ssdgate.base.remedies import Declare, Recalibrate
from ssdgate.base.scaling import COMMON_SCALINGS, IMAGENET, SIGNED_UNIT, Scaling, calibration_gap
from ssdgate.base.tolerances import LEAST_GAINED_SCORES, TIMES_AS_MANY_SCORES, USUAL_CALIBRATION_GAP
from ssdgate.base.wording import declaring
from ssdgate.detection.types import CONFIDENT
from ssdgate.diagnosis.experiments import SCALING, search
from ssdgate.diagnosis.pair import Pair
from ssdgate.graph.io_spec import IOSpec

_MAX_IMAGES = 32


def verify_undocumented_range(pair: Pair, found: list[Judgement]) -> list[Judgement]:
    """`found` is what speaks against the export's calibrated range so far."""
    training, used = pair.case.export.training, pair.reference.spec
    calibrated = pair.own.detector.input.calibrated
    if calibrated is None or pair.images.generated or used.scaling.declared:
        return found
    if used.scaling.value != training.scaling.value:
        return found
    fitting = (
        s for s in COMMON_SCALINGS if calibration_gap(calibrated, s) <= USUAL_CALIBRATION_GAP
    )
    own = next(fitting, None)
    undocumented = training.by_convention or training.from_metadata
    if found and undocumented and own and (better := _finds_more_with(pair, own)):
        evidence = f"It is quantized for {own}, against {training.scaling.source}. But {better[1]}."
        return [inconclusive(evidence, Declare(scaling=own), about=pair.reference.name)]
    unproved = training.from_calibration or training.from_metadata
    usual = (IMAGENET, SIGNED_UNIT) if training.from_pytorch else (SIGNED_UNIT,)
    if unproved and not found and (better := _finds_more_with(pair, *usual)):
        evidence = f"Its input is quantized for {Scaling.between(*calibrated)}, but {better[1]}."
        also = f"If training did use that range, {declaring(Declare(scaling=used.scaling.value))}."
        return [
            fails(evidence, Recalibrate("wrong-range", better[0]), Cause.INPUT_RANGE, also=also)
        ]
    return found


def _finds_more_with(pair: Pair, *scalings: Scaling) -> tuple[Scaling, str] | None:
    """Return a scaling under which the reference finds far more, and the proof of that.

    A network that gets too faint an image finds the same objects, but fewer of them.
    """
    reference, counts = pair.reference, [0, 0]
    known = cache(lambda: [*pair.reference_case.predictions(_MAX_IMAGES)])

    def share_found_now(spec: IOSpec) -> float:
        now = then = kept = 0
        for picture, usual in known():
            changed = reference.predict_one(picture, spec)
            if usual.candidates and changed.candidates and not changed.violations:
                old, new = (c.scores >= CONFIDENT for c in (usual.candidates, changed.candidates))
                now, then, kept = now + old.sum(), then + new.sum(), kept + (old & new).sum()
        counts[:] = now, then
        return now / then if then >= LEAST_GAINED_SCORES and 2 * kept > now else math.inf

    experiment, enough = SCALING.among(*scalings), 1 / TIMES_AS_MANY_SCORES
    trial = search(reference.spec, [experiment], share_found_now, enough=enough)
    if trial is None or trial.error > enough:
        return None
    scaling = trial.setup.scaling.value
    return scaling, (
        f"in float it has {counts[1]} confident scores with pixels in {scaling}, and only "
        f"{counts[0]} with {reference.spec.scaling.value}"
    )
