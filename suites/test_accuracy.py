"""With --annotations: every export finds the annotated objects, by COCO mAP.

A shortfall within two standard errors is inconclusive. [accuracy] in the config sets the limits.
"""

from ssdgate.checks import accuracy, budget


def test_map_can_be_measured(ssd_target, ssd_expect):
    """There are at least 20 images and 30 objects. No other mapping of categories to classes, and
    no alternative to guessed preprocessing, raises mAP by a quarter and by 0.05."""
    ssd_expect(accuracy.map_can_be_measured(ssd_target))


def test_every_category_has_a_class(ssd_survey, ssd_expect):
    """Every annotated category has a class. If one has none but every class is used, it warns."""
    ssd_expect(accuracy.every_category_has_a_class(ssd_survey))


def test_category_ids_are_the_label_maps(ssd_survey, ssd_expect):
    """The annotations' ids go in the order of the label map. Another order warns."""
    ssd_expect(accuracy.category_ids_are_the_label_maps(ssd_survey))


def test_map_reaches_the_floor(ssd_target, ssd_expect):
    """Its mAP is at least 0.02."""
    ssd_expect(accuracy.map_reaches_the_floor(ssd_target))


def test_map_is_near_the_references(ssd_target, ssd_expect):
    """Its mAP is 99% of the reference's under the same NMS settings. A quantized file needs 93%,
    either of that mAP or of the mAP at IoU 0.5. --max-map-drop replaces these defaults."""
    ssd_expect(accuracy.map_is_near_the_references(ssd_target))


def test_map_is_near_the_baselines(ssd_target, ssd_expect):
    """Its mAP is 97% of its baseline's."""
    ssd_expect(accuracy.map_is_near_the_baselines(ssd_target))


def test_map_drop_is_within_the_budget(ssd_target, ssd_expect):
    """With --max-map-drop: its mAP is at most that many points under the reference's own, with two
    standard errors to spare. With no annotations, the reference's confident detections are used."""
    ssd_expect(budget.map_drop_is_within_the_budget(ssd_target))
