"""Every export loads and runs."""

from ssdgate.checks import validity


def test_it_loads(ssd_target, ssd_expect):
    """The file is complete and safe to load, and it runs without an error, a crash or a hang."""
    ssd_expect(validity.it_loads(ssd_target))
