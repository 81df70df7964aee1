"""Inputs and outputs are an SSD's."""

from ssdgate.checks import validity


def test_shapes_and_types_are_valid(ssd_target, ssd_expect):
    """It returns boxes, classes, scores and perhaps a count; or rows of seven; or a score and a box
    for each anchor."""
    ssd_expect(validity.outputs_are_an_ssds(ssd_target))


def test_calibrated_range_is_usual(ssd_target, ssd_expect):
    """If only its calibration tells the input range, that is -1..1 within 10%. Another warns."""
    ssd_expect(validity.calibrated_range_is_usual(ssd_target))
