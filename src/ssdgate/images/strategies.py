"""Hypothesis strategies. They draw descriptions: drawn pixel arrays come out nearly flat."""

from hypothesis import strategies as st

from ssdgate.images.scenes import Scene, Shape

_GRID = 64
_colours = st.tuples(st.integers(0, 255), st.integers(0, 255), st.integers(0, 255))


@st.composite
def _shapes(draw: st.DrawFn) -> Shape:
    top, left = draw(st.integers(0, _GRID - 1)), draw(st.integers(0, _GRID - 1))
    height, width = draw(st.integers(4, _GRID)), draw(st.integers(4, _GRID))
    box = (top / _GRID, left / _GRID, (top + height) / _GRID, (left + width) / _GRID)
    return Shape(box, draw(_colours), oval=draw(st.booleans()))


def scenes() -> st.SearchStrategy[Scene]:
    """Up to six shapes, which may overlap or leave the frame. Shrinks towards a black image."""
    return st.builds(Scene, _colours, _colours, st.lists(_shapes(), max_size=6).map(tuple))
