"""Caches fuzzed images and the reference's results, since one seed gives all exports the same."""

from typing import Protocol

from ssdgate.detection.types import Candidates
from ssdgate.images.picture import Picture
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction

# The first images are kept, because each search starts from the beginning again.
_MAX_IMAGES = 32
_MAX_BYTES = 2**27


class Drawn(Protocol):
    def picture(self, name: str) -> Picture: ...


class FuzzCache:
    def __init__(self, reference: ModelSubject) -> None:
        self.reference = reference
        self._pictures: dict[Drawn, Picture] = {}
        self._expected: dict[Picture, Candidates] = {}

    def picture(self, drawn: Drawn) -> Picture:
        picture = self._pictures.get(drawn) or drawn.picture("a drawn image")
        if len(self._pictures) < _MAX_IMAGES:
            self._pictures[drawn] = picture
        return picture

    def expected(self, picture: Picture) -> Candidates | None:
        """Return the reference's candidates, if they are valid."""
        known = self._expected.get(picture)
        return known or self.note(picture, self.reference.predict_one(picture))

    def note(self, picture: Picture, reference: Prediction) -> Candidates | None:
        candidates = None if reference.violations else reference.candidates
        fits = candidates and candidates.scores.nbytes * (len(self._expected) + 1) <= _MAX_BYTES
        if candidates and fits and picture in self._pictures.values():
            self._expected[picture] = candidates
        return candidates
