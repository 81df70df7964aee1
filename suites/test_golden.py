"""A synthetic export gives the answers of the float64 oracle."""

from ssdgate import checks


def test_it_matches_the_goldens(ssd_target, ssd_expect):
    """No detection is missing or extra, and each is within the tolerance of its precision."""
    ssd_expect(checks.matches_goldens(ssd_target))
