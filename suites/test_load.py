"""Every export loads and runs, and the release holds enough to judge it by."""

from ssdgate import checks


def test_it_loads(ssd_target, ssd_expect):
    """Its runtime runs it without an error, a crash or a hang."""
    ssd_expect(checks.loads(ssd_target))


def test_there_is_evidence(ssd_survey, ssd_expect):
    """There are images to run, and a second model or goldens to compare with."""
    ssd_expect(checks.has_evidence(ssd_survey))
