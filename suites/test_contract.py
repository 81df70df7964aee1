"""Every export fits the application that is to use it, and the places where it is to run."""

from ssdgate import checks


def test_declarations_hold(ssd_target, ssd_expect):
    """Nothing in the file contradicts how the application feeds and reads it."""
    ssd_expect(checks.declarations_hold(ssd_target))


def test_it_fits_its_targets(ssd_survey, ssd_expect):
    """Each runtime under `targets` has every operator, attribute and version that is needed."""
    ssd_expect(checks.fits_its_targets(ssd_survey))


def test_it_can_replace_its_baseline(ssd_target, ssd_expect):
    """It is fed and read as in the previous release, and needs no newer runtime."""
    ssd_expect(checks.fits_the_baseline(ssd_target))
