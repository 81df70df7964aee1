"""Every tolerance on agreement. docs/checks.md has the measurements behind them."""

from dataclasses import dataclass, replace

from ssdgate.formats.detector import Precision
from ssdgate.release.settings import Limits, Settings

# Confident detections: with fewer there is no verdict on them, and no close one.
LEAST_EVIDENCE = 10
AMPLE_EVIDENCE = 30
# No healthy pair comes near this disagreement, on any sample.
GROSS_DISAGREEMENT = 0.6
# The score error of a quantized export that fails, on images unlike those it was made for.
ON_FOREIGN_IMAGES = 0.4
# The share of confident detections that a post-processing setting may cost.
SETTING_COST = 0.1


@dataclass(frozen=True)
class Band:
    """An error up to `fine` passes and one over `broken` fails; between them it proves nothing."""

    fine: float
    broken: float


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    precision: Precision
    scores: Band
    boxes: Band
    score_step: float = 0.0
    tie: float  # scores or IoUs this close may fall either way
    matched: float
    disagreement: Band
    golden_score: float
    golden_corner: float  # not an IoU: rounding an anchor moves a small box as far as a large one


_FLOAT32 = Tolerance(
    precision=Precision.FLOAT32,
    scores=Band(0.002, 0.002),
    boxes=Band(0.002, 0.002),
    tie=1e-4,
    matched=0.95,
    disagreement=Band(0.05, 0.05),
    golden_score=1e-4,
    golden_corner=1e-4,
)
_FLOAT16 = replace(
    _FLOAT32,
    precision=Precision.FLOAT16,
    scores=Band(0.015, 0.015),
    boxes=Band(0.015, 0.015),
    tie=0.01,
    golden_score=0.002,
    golden_corner=0.002,
)
_INT8 = Tolerance(
    precision=Precision.INT8,
    scores=Band(0.12, 0.25),
    boxes=Band(0.12, 0.25),
    score_step=1 / 256,
    tie=0.05,
    matched=0.8,
    disagreement=Band(0.25, 0.35),
    golden_score=0.05,
    golden_corner=0.04,
)
_DYNAMIC = replace(_INT8, precision=Precision.DYNAMIC, scores=Band(0.06, 0.25), score_step=0.0)
# As in a dynamic-range file, nearly all of the error comes from the 8-bit weights.
_INT16 = replace(_DYNAMIC, precision=Precision.INT16)
_BY_PRECISION = {
    tolerance.precision: tolerance for tolerance in (_FLOAT32, _FLOAT16, _INT16, _DYNAMIC, _INT8)
}


# For outputs of an unknown layout, as shares of what one image differs from another.
ON_TENSORS = {
    Precision.FLOAT32: Band(0.002, 0.002),
    Precision.FLOAT16: Band(0.03, 0.06),
    Precision.INT16: Band(0.25, 0.6),
    Precision.DYNAMIC: Band(0.25, 0.6),
    Precision.INT8: Band(0.25, 0.6),
}


def tolerance_for(*precisions: Precision, generated: bool = False) -> Tolerance:
    """That of the coarsest precision. Generated scenes make quantized models noisier."""
    tolerance = _BY_PRECISION[max(precisions, key=lambda precision: precision.rank)]
    if generated and tolerance.precision.quantized:
        return replace(tolerance, scores=Band(min(tolerance.scores.fine, 0.1), ON_FOREIGN_IMAGES))
    return tolerance


def overridden(tolerance: Tolerance, settings: Settings) -> Tolerance:
    """A tolerance that the user sets has no band of doubt."""
    given = settings.tolerances.get(tolerance.precision, Limits())

    def band(limit: float | None, usual: Band) -> Band:
        return usual if limit is None else Band(limit, limit)

    return replace(
        tolerance,
        scores=band(given.score_error, tolerance.scores),
        boxes=band(given.box_error, tolerance.boxes),
        disagreement=band(given.disagreement, tolerance.disagreement),
        matched=tolerance.matched if given.matched is None else given.matched,
    )
