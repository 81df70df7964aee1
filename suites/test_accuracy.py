"""With --annotations: every export finds the annotated objects, by COCO mAP.

A shortfall within two standard errors is inconclusive. [accuracy] in the config sets the limits.
"""

from ssdgate.checks import accuracy


def test_map_can_be_told(ssd_target, ssd_expect):
    """There are 20 images and 30 objects, whose categories can be tied to its classes."""
    ssd_expect(accuracy.map_can_be_told(ssd_target))


def test_map_reaches_the_floor(ssd_target, ssd_expect):
    """Its mAP is at least 0.02."""
    ssd_expect(accuracy.map_reaches_the_floor(ssd_target))


def test_map_is_near_the_references(ssd_target, ssd_expect):
    """Its mAP is 99% of the reference's under the same NMS settings; 93% if it is quantized."""
    ssd_expect(accuracy.map_is_near_the_references(ssd_target))


def test_map_is_near_the_baselines(ssd_target, ssd_expect):
    """Its mAP is 97% of its baseline's."""
    ssd_expect(accuracy.map_is_near_the_baselines(ssd_target))
