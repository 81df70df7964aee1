"""The strategies can reach the images that matter."""

import pytest
from hypothesis import find, settings

from ssdgate.images import strategies


@pytest.mark.parametrize(
    "wanted",
    [
        lambda frame: frame.pattern == "noise" and frame.size == (240, 320),
        lambda frame: frame.pattern == "columns" and frame.size == (1, 2000),
        lambda frame: frame.colour == (255, 255, 255),
    ],
)
def test_degenerate_frames_reach_their_corners(wanted):
    frame = find(
        strategies.degenerate_frames(), wanted, settings=settings(database=None, max_examples=2000)
    )
    assert frame.picture("").pixels((5, 7)).shape == (5, 7, 3)
