"""Every export loads and runs."""

from ssdgate.checks import validity


def test_it_loads(ssd_target, ssd_expect):
    """It is a whole and harmless model, which its runtime runs without an error, a crash or a
    hang."""
    ssd_expect(validity.it_loads(ssd_target))
