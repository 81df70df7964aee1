"""Every export finds the annotated objects."""

from ssdgate import checks


def test_accuracy_holds(ssd_target, ssd_expect):
    """Its COCO mAP reaches its share of the reference's and the baseline's, and any floor."""
    ssd_expect(checks.accuracy_holds(ssd_target))
