"""Every export agrees with the reference ahead of NMS, in its NMS settings and in detections.

A pair has the tolerances of its coarser precision. A confident detection scores 0.5 or more.
"""

from ssdgate.checks import heads, parts, settings, tensors
from ssdgate.evaluation.costs import Setting


def test_heads_agree(ssd_target, ssd_expect):
    """Ahead of NMS, each anchor has the reference's scores and box.

    precision       score error   box error   fails over
    float32         0.002         0.002       0.002
    float16         0.015         0.015       0.015
    16-bit          0.06          0.12        0.25
    dynamic-range   0.06          0.12        0.25
    8-bit           0.12          0.12        0.25

    In between it warns, or is inconclusive. On generated scenes a quantized export's score error
    passes up to 0.1 at most. There, and on images with under 10 confident detections, it fails
    over 0.4. Such an export also fails within its tolerance if other preprocessing halves its
    error, or its input range is not training's.
    """
    ssd_expect(heads.heads_match(ssd_target))


def test_reference_is_not_outvoted(ssd_target, ssd_expect):
    """A reference that you did not name is in doubt if more files contradict it than agree."""
    ssd_expect(heads.reference_is_not_outvoted(ssd_target))


def test_tensors_agree(ssd_target, ssd_expect):
    """Outputs of an unknown layout, paired by size, have an RMS difference that is a small
    fraction of the variation between images.

    precision       passes   fails over
    float32         0.002    0.002
    float16         0.03     0.06
    16-bit          0.25     0.6
    dynamic-range   0.25     0.6
    8-bit           0.25     0.6
    """
    ssd_expect(tensors.tensors_match(ssd_target))


def test_filters_are_the_references(ssd_target, ssd_expect):
    """Each filter is the reference's within two quantization steps, or 0.2% in float, and each
    bias within 0.05. Of an 8-bit IR only the class heads count, with biases within 1."""
    ssd_expect(parts.filters_are_the_references(ssd_target))


def test_decoding_is_the_references(ssd_target, ssd_expect):
    """Each anchor is the reference's within its rounding, and each box scale within 1%."""
    ssd_expect(parts.decoding_is_the_references(ssd_target))


def test_each_class_agrees(ssd_target, ssd_expect):
    """No class has ten times the score error that passes, or if quantized, an error over 0.6 on 10
    confident scores. It warns if a class is in no image and its weights cannot be compared."""
    ssd_expect(parts.each_class_agrees(ssd_target))


def test_each_feature_map_agrees(ssd_target, ssd_expect):
    """The same holds of each feature map, in its scores and in its boxes."""
    ssd_expect(parts.each_feature_map_agrees(ssd_target))


def test_no_score_is_under_its_threshold(ssd_target, ssd_expect):
    """No detection scores less than the file's own threshold."""
    ssd_expect(settings.no_score_is_under_its_threshold(ssd_target))


def test_detections_are_nms_of_its_candidates(ssd_target, ssd_expect):
    """Replaying its NMS on its own scores and boxes gives its detections. Over 1% wrong fails."""
    ssd_expect(settings.detections_are_nms_of_its_candidates(ssd_target))


def test_nms_mode_costs_no_detections(ssd_target, ssd_expect):
    """NMS across classes, where the reference's is within each, loses no confident detection. A
    loss warns."""
    ssd_expect(settings.costs_few_detections(ssd_target, Setting.CLASS_BLIND))


def test_clipping_costs_no_detections(ssd_target, ssd_expect):
    """Clipping boxes at another point than the reference changes no confident detection. A change
    warns."""
    ssd_expect(settings.costs_few_detections(ssd_target, Setting.CLIPPING))


def test_iou_limit_costs_few_detections(ssd_target, ssd_expect):
    """Another IoU limit than the reference's alone changes at most 10% of confident detections."""
    ssd_expect(settings.costs_few_detections(ssd_target, Setting.IOU))


def test_score_threshold_costs_few_detections(ssd_target, ssd_expect):
    """Another threshold than the reference's alone changes at most 10% of confident detections."""
    ssd_expect(settings.costs_few_detections(ssd_target, Setting.THRESHOLD))


def test_max_detections_costs_few_detections(ssd_target, ssd_expect):
    """Other max detections than the reference's alone change at most 10% of confident ones."""
    ssd_expect(settings.costs_few_detections(ssd_target, Setting.CAP))


def test_detections_agree(ssd_target, ssd_expect):
    """Under its own settings, its detections pair off with the reference's: same class, IoU 0.5.

    precision       share matched   disagreement
    float32         0.95            0.05
    float16         0.95            0.05
    16-bit          0.8             0.35
    dynamic-range   0.8             0.35
    8-bit           0.8             0.35

    It takes 10 confident detections, and with under 30 only a disagreement over 0.6 fails.
    """
    ssd_expect(heads.detections_match(ssd_target))
