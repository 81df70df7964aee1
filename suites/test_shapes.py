"""Outputs have an SSD's layout."""

from ssdgate import checks


def test_shapes_and_types_are_valid(ssd_target, ssd_expect):
    """Boxes, classes, scores and a count; or rows of seven; or raw scores and boxes."""
    ssd_expect(checks.shapes_are_valid(ssd_target))
