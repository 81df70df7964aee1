"""New quantization ranges, measured on the file's own float twin."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.formats.edits import SetRanges, Span, StateActivations
from ssdgate.formats.graph import Tensor
from ssdgate.formats.identify import identify, read_head, sha256_of
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import Scene, default_pictures
from ssdgate.repair.workshop import Workshop
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.twins import twin_export

_MOST, _SCENES = 100, 48
# So that the input's range is all of training's, even if no photo is that dark or that bright.
_EXTREMES = (
    Scene((0, 0, 0), (255, 255, 255)),
    Scene((0, 0, 0), (0, 0, 0)),
    Scene((255,) * 3, (255,) * 3),
)


@dataclass(frozen=True)
class Calibration:
    images: Mapping[str, Path]  # none: generated scenes, other than those that the gate runs
    held_out: tuple[str, ...]  # those, and any copies of them

    @classmethod
    def half_of(cls, images: Mapping[str, Path]) -> "Calibration":
        """Spread over the folder, which may be sorted by class or by day."""
        names = [name for name, path in images.items() if path.is_file()]
        chosen = names[1 :: max(2, len(names) // _MOST)][:_MOST]
        sizes = {images[name].stat().st_size for name in chosen}
        hashes = {}
        for name in (name for name in names if images[name].stat().st_size in sizes):
            with contextlib.suppress(OSError):
                hashes[name] = sha256_of(images[name])
        seen = {hashes.get(name) for name in chosen}
        held_out = tuple(name for name, digest in hashes.items() if digest in seen)
        if len(held_out) == len(names):  # nothing would be left to judge by
            return cls({}, ())
        return cls({name: images[name] for name in chosen}, held_out)

    def pictures(self) -> Iterator[Picture]:
        yield from (scene.picture("an extreme") for scene in _EXTREMES)
        yield from () if self.images else default_pictures(1, _SCENES)
        for name, path in self.images.items():
            with contextlib.suppress(UnreadableImageError):  # the gate has reported it
                yield open_picture(path, name)

    def __str__(self) -> str:
        if not self.images:
            return f"{_SCENES} generated scenes"
        return f"{len(self.images)} of the images, which it was then not judged on"


def recalibrate(
    workshop: Workshop,
    subject: Subject,
    path: Path,
    calibration: Calibration,
    *,
    scaling: Scaling | None,
    placeholders: bool,
) -> bool:
    """`path` is the subject's file, or a copy. Returns whether its activations were guessed."""
    export, backend = subject.export, subject.export.artifact.backend
    guessed = workshop.mend(backend, path, StateActivations(placeholders))
    artifact, _ = identify(path, read_head(path)) or (export.artifact, [])
    twin = twin_export(replace(export, artifact=artifact)) if artifact.detector else None
    if not (twin and subject.runner and (refs := [*twin.detector.coded()])):
        raise CannotError("It has no float twin to measure ranges on. Calibrate it again.")
    fed = twin.fed
    if scaling and not export.fed.scaling.declared:
        fed = replace(fed, scaling=replace(fed.scaling, value=scaling))
    runner, spans = Runner(twin, subject.runner.worker), dict[str, Span]()
    tensors = [Tensor(ref, ref) for ref in refs]
    for picture in calibration.pictures():
        for ref, values in zip(refs, runner.tap(tensors, picture, fed), strict=True):
            low, high = spans.get(ref, (0.0, 0.0))
            spans[ref] = min(low, float(values.min())), max(high, float(values.max()))
    workshop.mend(backend, path, SetRanges(spans))
    return bool(guessed)
