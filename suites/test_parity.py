"""Every export agrees with the reference, link by link. The last link alone would mislead."""

from ssdgate import checks


def test_heads_agree(ssd_target, ssd_expect):
    """Ahead of NMS, each anchor has the reference's scores and box."""
    ssd_expect(checks.heads_agree(ssd_target))


def test_postprocessing_follows_its_own_settings(ssd_target, ssd_expect):
    """Its detections are a NumPy NMS of its own heads."""
    ssd_expect(checks.follows_own_settings(ssd_target))


def test_postprocessing_settings_agree(ssd_target, ssd_expect):
    """Where its NMS, threshold or cap is not the reference's, that costs few detections."""
    ssd_expect(checks.settings_agree(ssd_target))


def test_detections_agree(ssd_target, ssd_expect):
    """Under its own settings, its detections pair off with the reference's."""
    ssd_expect(checks.detections_agree(ssd_target))
