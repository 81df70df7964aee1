"""Hypothesis strategies for images.

They generate descriptions of images, because pixel arrays from Hypothesis are nearly uniform.
Each description has `picture(name).pixels((height, width))`, which gives an RGB array of uint8.
"""

from collections.abc import Sequence
from pathlib import Path

from hypothesis import strategies as st

from ssdgate.images.files import open_picture
from ssdgate.images.frames import Edit, Frame
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Scene, Shape

_GRID = 64
_levels = st.integers(0, 255)
_colours = st.tuples(_levels, _levels, _levels)
_saturated = st.tuples(*[st.sampled_from([0, 255])] * 3)
_sizes = st.sampled_from([(1, 1), (240, 320), (1, 2000), (2000, 3), (16, 16), (120, 160)])


@st.composite
def _shapes(draw: st.DrawFn) -> Shape:
    top, left = draw(st.integers(0, _GRID - 1)), draw(st.integers(0, _GRID - 1))
    height, width = draw(st.integers(4, _GRID)), draw(st.integers(4, _GRID))
    box = (top / _GRID, left / _GRID, (top + height) / _GRID, (left + width) / _GRID)
    return Shape(box, draw(_colours), oval=draw(st.booleans()))


def scenes() -> st.SearchStrategy[Scene]:
    """Generate up to six shapes, which may overlap or leave the frame. Shrinks to black."""
    return st.builds(Scene, _colours, _colours, st.lists(_shapes(), max_size=6).map(tuple))


def degenerate_frames() -> st.SearchStrategy[Frame]:
    """Generate flat, striped or noisy frames from 1x1 to 1x2000. Shrinks to one black pixel."""
    colours = _levels.map(lambda level: (level,) * 3) | _saturated | _colours
    patterns = st.sampled_from(["rows", "columns", "noise"])
    patterned = st.builds(Frame, colours, patterns, colours, st.integers(1, 32), _sizes)
    return st.builds(Frame, colours) | patterned


def photo_edits(photos: Sequence[Path | Picture]) -> st.SearchStrategy[Edit]:
    """Generate crops, flips, exposure, blur, JPEG loss and pastes. Shrinks to the first photo."""
    pictures = [photo if isinstance(photo, Picture) else open_picture(photo) for photo in photos]
    return st.builds(
        Edit,
        st.sampled_from(pictures),
        crop=st.tuples(*[st.integers(0, 45)] * 4),
        flip=st.booleans(),
        exposure=st.integers(-8, 8),
        blur=st.integers(0, 8),
        jpeg_loss=st.integers(0, 95),
        paste=st.none() | _shapes(),
    )
