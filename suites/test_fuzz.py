"""What holds on the fixed images holds on any scene."""

from ssdgate import checks
from ssdgate.images.strategies import scenes


def test_no_scene_breaks_it(ssd_target, ssd_expect):
    """Outputs stay valid, and float32 heads stay the reference's."""
    ssd_expect(checks.holds_on_any_scene(ssd_target, scenes()))
