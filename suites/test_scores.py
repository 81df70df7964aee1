"""Outputs hold values that an application can use."""

from ssdgate import checks


def test_values_are_valid(ssd_target, ssd_expect):
    """The count fits the slots. Within it, scores are finite and in [0, 1], corners are
    ordered, and classes are whole and in range."""
    ssd_expect(checks.scores_are_valid(ssd_target))
