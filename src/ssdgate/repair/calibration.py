"""New quantization ranges, measured on the file's own float twin."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import ArtifactError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.types import Array
from ssdgate.formats.backend import Backend
from ssdgate.formats.detector import Detector
from ssdgate.formats.edits import SetRanges, StateActivations
from ssdgate.formats.graph import Tensor
from ssdgate.formats.identify import identify, read_head, sha256_of
from ssdgate.formats.score_range import Span
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture, Pixels, Size
from ssdgate.images.scenes import default_pictures
from ssdgate.release.release import Export
from ssdgate.repair.workshop import Workshop
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject
from ssdgate.survey.twins import twin_export

_MOST, _SCENES, _TO_RANK_LAYERS = 100, 48, 8
_SHARE = 6  # one layer in so many is left in float at a time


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
        scenes = default_pictures(1, _SCENES)
        yield from map(_with_both_ends, self._photos() if self.images else scenes)

    def _photos(self) -> Iterator[Picture]:
        for name, path in self.images.items():
            with contextlib.suppress(UnreadableImageError):  # the gate has reported it
                yield open_picture(path, name)

    def __str__(self) -> str:
        if not self.images:
            return f"{_SCENES} generated scenes"
        return f"{len(self.images)} of the images, and verified on the others"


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
    twin, spans = _twin_of(replace(export, artifact=artifact)), dict[str, Span]()
    if scaling and not export.fed.scaling.declared:
        twin = replace(
            twin, contract=replace(twin.fed, scaling=replace(twin.fed.scaling, value=scaling))
        )
    for ref, values in _tapped(subject, twin, twin.detector.coded(), calibration.pictures()):
        low, high = spans.get(ref, (0.0, 0.0))
        spans[ref] = min(low, float(values.min())), max(high, float(values.max()))
    spans = export.detector.score_range().widened(spans)
    workshop.mend(backend, path, SetRanges(spans, _sigmoid_heads(twin.detector)))
    return bool(guessed)


def allow_every_score(workshop: Workshop, backend: Backend, path: Path) -> None:
    """Widen the ranges of a new file's scores, which its converter cut to what calibration saw."""
    with contextlib.suppress(ArtifactError):  # the gate will report a file that cannot be read
        detector = backend.read(path)
        scores = detector.score_range()
        if (spans := scores.widened(scores.spans)) != scores.spans:
            workshop.mend(backend, path, SetRanges(spans, _sigmoid_heads(detector)))


def worst_layers(subject: Subject, calibration: Calibration) -> list[str]:
    """Those whose steps are coarsest beside the values that they usually give."""
    kernels = subject.export.detector.kernels()
    steps = {
        k.reads.ref: (k.after, k.reads.quantization[0])
        for k in kernels
        if k.after and k.reads and k.reads.quantization
    }
    losses: dict[str, float] = defaultdict(float)
    pictures = islice(calibration.pictures(), _TO_RANK_LAYERS)
    for ref, values in _tapped(subject, _twin_of(subject.export), [*steps], pictures):
        layer, step = steps[ref]
        losses[layer] += step / (float(np.sqrt(np.mean(values**2))) + step)
    return sorted(losses, key=losses.__getitem__, reverse=True)[: max(len(kernels) // _SHARE, 1)]


def _twin_of(export: Export) -> Export:
    twin = twin_export(export) if export.artifact.detector else None
    if twin is None or not twin.detector.coded():
        raise CannotError("It has no float twin to measure ranges on. Calibrate it again.")
    return twin


def _tapped(
    subject: Subject, twin: Export, refs: Sequence[str], pictures: Iterable[Picture]
) -> Iterator[tuple[str, Array]]:
    assert subject.runner
    runner, tensors = Runner(twin, subject.runner.worker), [Tensor(ref, ref) for ref in refs]
    for picture in pictures:
        yield from zip(refs, runner.tap(tensors, picture, twin.fed), strict=True)


def _sigmoid_heads(detector: Detector) -> list[str]:
    """Raw logits in one column can be for nothing else."""
    if (heads := detector.heads) is None:
        return []
    one_column = (heads.tensors["scores"].shape or ())[-1:] == (1,)
    if heads.converter == "sigmoid" or (heads.converter is None and one_column):
        return [kernel.name for kernel in detector.kernels() if kernel.head == "scores"]
    return []


def _with_both_ends(picture: Picture) -> Picture:
    """A black pixel and a white one, so that the input's range is all of training's.

    Whole frames of those would do too, but drive some networks to values that no photo does.
    """

    def draw(size: Size) -> Pixels:
        pixels = picture.pixels(size).copy()
        pixels[0, 0], pixels[-1, -1] = 0, 255
        return pixels

    return Picture(picture.name, draw, picture.size)
