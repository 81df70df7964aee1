"""The images that a release is checked on."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from ssdgate.evaluation.scheduler import in_order
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures


class ImageSet:
    def __init__(self, files: Mapping[str, Path], longest_side: int = 0) -> None:
        """With no files it holds generated scenes. `longest_side` is that of any model's input."""
        self._files, self._longest_side, self.generated = files, longest_side, not files
        self.count = 0  # that have been run
        self.sample: list[Picture] = []  # the first few, for checks that run the models again
        self.unreadable: list[str] = []

    def open(self, unreadable: list[str] | None = None, threads: int = 1) -> Iterator[Picture]:
        """Yield each image that can be read, and add the errors of the others to `unreadable`."""
        yield from default_pictures() if self.generated else ()
        opening = (
            partial(open_picture, path, name, needed=self._longest_side)
            for name, path in self._files.items()
        )
        ahead = (future.result for future in in_order(opening, threads))
        for picture in ahead if threads > 1 else opening:
            try:
                yield picture()
            except UnreadableImageError as error:
                if unreadable is not None:
                    unreadable.append(str(error))

    def take(self, count: int) -> Iterator[Picture]:
        return islice(self.open(), count)

    @property
    def first(self) -> Picture:
        return self.sample[0] if self.sample else black_picture()

    @cached_property
    def probes(self) -> list[Picture]:
        """A few varied images. Two are the user's, since the others may give no detections."""
        photos = () if self.generated else self.take(2)
        return [black_picture(), *default_pictures()[:2], *photos]

    @cached_property
    def scratch(self) -> Path:
        """A folder for the images that fuzzing finds. The current one may be the release."""
        return Path(tempfile.mkdtemp(prefix="ssdgate-images-"))
