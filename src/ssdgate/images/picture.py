"""One input, decoded once and resized once for each size, so every export gets the same pixels."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

Size = tuple[int, int]  # height, width
Pixels = NDArray[Any]  # height x width x 3, RGB, uint8


class Picture:
    def __init__(self, name: str, draw: Callable[[Size], Pixels]) -> None:
        self.name = name
        self.pixels = cache(draw)
