"""What holds on the fixed images holds on any image."""

from ssdgate import checks


def test_no_scene_breaks_it(ssd_target, ssd_expect):
    """Outputs stay valid, heads stay the reference's, and neither the image before nor a batch
    changes a result."""
    ssd_expect(checks.holds_on_any_scene(ssd_target))
