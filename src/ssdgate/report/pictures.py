"""The images and plots that only the HTML report shows. They are not a stored format."""

import msgspec


class Box(msgspec.Struct, frozen=True):
    label: str
    score: float
    corners: tuple[float, ...]  # top, left, bottom, right, in pixels
    state: str  # matched, missing or extra


class SideBySide(msgspec.Struct, frozen=True):
    name: str
    size: tuple[int, int]
    jpeg: bytes
    expected: tuple[Box, ...]
    found: tuple[Box, ...]


class Exhibit(msgspec.Struct, frozen=True):
    artifact: str
    command: str | None
    worst: tuple[SideBySide, ...]
    scores: tuple[tuple[float, float], ...]  # pairs of the reference's score and the export's
    layers: dict[str, float]
    drawn: bytes  # the last image of fuzzing, as PNG
