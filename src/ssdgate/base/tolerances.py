"""Every tolerance that decides a verdict. docs/checks.md has the measurements behind them."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Precision(StrEnum):
    """How a model stores and computes its numbers, from the most exact to the least."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT16 = "16-bit"  # integer activations, usually with 8-bit weights
    DYNAMIC = "dynamic-range"
    INT8 = "8-bit"

    @property
    def rank(self) -> int:
        return list(Precision).index(self)

    @property
    def quantized(self) -> bool:
        return self.calibrated or self is Precision.DYNAMIC

    @property
    def calibrated(self) -> bool:
        """Whether its activations have ranges that were measured on images."""
        return self in (Precision.INT16, Precision.INT8)


# The confident detections needed for any verdict on them, and for a verdict near the limit.
LEAST_EVIDENCE = 10
AMPLE_EVIDENCE = 30
# Correct exports never come near this disagreement, on any images.
GROSS_DISAGREEMENT = 0.6
# The score error at which a quantized export fails on images unlike its calibration data.
ON_FOREIGN_IMAGES = 0.4
# The fraction of confident detections that a post-processing setting may lose.
SETTING_COST = 0.1
# The error on one fuzzed image at which a file fails. Quantized files have no limit.
ON_ONE_IMAGE = {Precision.FLOAT32: 0.01, Precision.FLOAT16: 0.5}
SAME_OUTPUTS = 1e-5  # of two runs on one image
# Boxes of the same anchor overlap, unless two files list their anchors in different orders.
UNRELATED_BOXES = 0.8
# One class or feature map is noisier than the highest scores together, by this factor.
PART_ALLOWANCE = 10
# A quantized class or feature map fails only with this error, on this many confident scores.
LOST_PART, PART_EVIDENCE = 0.6, 10
MOST_UNEXPLAINED_BY_NMS = 0.01  # of a file's detections, under its own NMS settings
LOOSEST_IOU = 0.8  # the defaults of detection frameworks lie between 0.3 and 0.7
MAP_IMAGES, MAP_OBJECTS = 20, 30  # with fewer, mAP is too noisy to judge by
LEAST_MAP = 0.02  # under which a model finds nothing
MAP_STANDARD_ERRORS = 2  # a smaller drop may be noise; a one-sided t test at 95% needs 1.9
FLOAT_MAP_SHARE, QUANTIZED_MAP_SHARE = 0.99, 0.93  # of the reference's, unless a limit is given
SAME_MAP = 1e-6
BETTER_MAP_RATIO, BETTER_MAP_GAIN = 1.25, 0.05  # both are needed to overturn a guess
SCORE_ROUNDING = 1e-3
SAME_NMS_IOU, SAME_THRESHOLD = 0.005, 0.05  # larger gaps between two files' settings warn
FEWEST_MAX_DETECTIONS = 10  # the TFLite exporter's default; a lower limit warns
NORMALIZING_STD = 10  # dividing pixels by more than this normalizes them
LEAST_TIMING_NOISE = 0.02  # drift between rounds that the spread within them does not show

# How much a model's outputs must change from one image to another.
LEAST_RESPONSE, FAINT_RESPONSE = 1e-4, 0.02
NARROWEST_INPUT_RANGE = 0.1  # no network is trained on a narrower one
TIMES_AS_RESPONSIVE = 10  # under another normalization, to show that its own is wrong

# Constants that count as equal.
SAME_SCALES = 0.01
SAME_ANCHORS = 2e-3  # FP16 rounding, near 1
CONFIG_ANCHOR_GAP = 0.02  # against a pipeline.config; 8-bit anchors are within 0.004
WEIGHT_STEPS = 2.0  # each file may round by half a step, and a learnt range may lag its weights
FP16_WEIGHT_ERROR = 2e-3  # of a filter's largest weight
BIAS_ERROR, RELATIVE_BIAS_ERROR = 0.05, 0.01
CORRECTED_BIAS_ERROR = 1.0  # NNCF and POT move biases on purpose
SAME_FILTER_COSINE, SAME_LAYER_GAIN = 0.002, 0.02
REWRITTEN_LAYER = 0.5  # if this fraction of a layer differs, a converter may have rewritten it
BATCH_NORM_ERROR = 0.03  # between a folded layer and a checkpoint's

# Gaps between an input range and training's, as a fraction of its width.
USUAL_CALIBRATION_GAP = 0.1  # calibration images need not hold pure black or white
WRONG_RANGE_GAP = 0.25  # no set of real images leaves a quarter of the range unseen
INPUT_RANGE_ERROR, QUANTIZED_INPUT_RANGE_ERROR = 0.03, 0.25  # as measured at the first layer

# Rounding errors add up: a correct 8-bit MobileNet is 21% off in its middle layers. So what counts
# is each layer's own loss, which was 3% at most there, and 13% or more when badly calibrated.
LOSSY_LAYER = 0.1
FLOAT_LAYER_ERROR = 0.005
COARSE_LOGIT_STEP = 0.5
# The step of 8-bit scores that fails by itself, since it leaves five values from 0 to 1; and the
# step that explains a disagreement. Files with normalized boxes have steps of about 0.01.
COARSE_SCORE_STEP, SUSPECT_SCORE_STEP = 0.25, 0.05

# How much an experiment must improve the result for diagnosis to name its cause.
IMPROVEMENT = 0.5  # on every model measured, swapping channels at least doubled the error
STRONG_IMPROVEMENT = 0.25  # for classes and boxes
LEAST_OFFSET_ERROR = 0.01  # below this, box offsets cannot show that x and y are swapped
LEAST_QUANTIZED_GAIN = 0.03  # below this, halving a quantized export's error is luck
NEARLY_AS_GOOD = 1.5  # times the least error, within which the smaller change is preferred
TIMES_AS_MANY_SCORES, LEAST_GAINED_SCORES = 3, 20  # confident ones, under another normalization

# The disagreement between an application and a model.
SAME_ANSWERS = 0.1  # given the very same pixels, only another runtime's rounding is left
SAME_RESIZE_MODE = 0.35
OTHER_RESIZE_KERNEL = 0.4  # healthy pairs reach 0.36 with another resize kernel


@dataclass(frozen=True)
class Band:
    """An error up to `fine` passes, one over `broken` fails, and one between is inconclusive."""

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
_BY_PRECISION = {t.precision: t for t in (_FLOAT32, _FLOAT16, _INT16, _DYNAMIC, _INT8)}

# For outputs of an unknown layout: the RMS difference, divided by the variation between images.
ON_TENSORS = {
    Precision.FLOAT32: Band(0.002, 0.002),
    Precision.FLOAT16: Band(0.03, 0.06),
    Precision.INT16: Band(0.25, 0.6),
    Precision.DYNAMIC: Band(0.25, 0.6),
    Precision.INT8: Band(0.25, 0.6),
}


def tolerance_for(*precisions: Precision, generated: bool = False) -> Tolerance:
    """Return the tolerance of the coarsest precision, wider if it is quantized and `generated`."""
    tolerance = _BY_PRECISION[max(precisions, key=lambda precision: precision.rank)]
    if generated and tolerance.precision.quantized:
        return replace(tolerance, scores=Band(min(tolerance.scores.fine, 0.1), ON_FOREIGN_IMAGES))
    return tolerance
