"""Measures new quantization ranges on a file's own dequantized model."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.findings import ModelError
from ssdgate.base.scaling import Scaling
from ssdgate.base.wording import plural
from ssdgate.detection.types import Array
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.dequantized import dequantized_export
from ssdgate.formats.detector import Detector
from ssdgate.formats.edits import SetRanges, StateActivations
from ssdgate.formats.identify import identify, read_head, sha256_of
from ssdgate.formats.model_file import FileFormat
from ssdgate.graph.graph import Tensor
from ssdgate.graph.score_range import ValueRange
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture, Pixels, Size
from ssdgate.images.scenes import default_pictures
from ssdgate.release.release import Export
from ssdgate.repair.session import RepairSession
from ssdgate.subjects.model import ModelSubject

_MAX_IMAGES, _SCENES, _TO_RANK_LAYERS = 100, 48, 8


@dataclass(frozen=True)
class Calibration:
    images: Mapping[str, Path]  # if empty, generated scenes that the checks do not use
    used: tuple[str, ...]  # the names of those images, and of any copies of them

    @classmethod
    def half_of(cls, images: Mapping[str, Path]) -> "Calibration":
        """Choose images from all over the folder, since it may be sorted by class or by day."""
        names = [name for name, path in images.items() if path.is_file()]
        chosen = names[1 :: max(2, len(names) // _MAX_IMAGES)][:_MAX_IMAGES]
        sizes = {images[name].stat().st_size for name in chosen}
        hashes = {}
        for name in (name for name in names if images[name].stat().st_size in sizes):
            with contextlib.suppress(OSError):
                hashes[name] = sha256_of(images[name])
        seen = {hashes.get(name) for name in chosen}
        used = tuple(name for name, digest in hashes.items() if digest in seen)
        if len(used) == len(names):  # no image would be left to verify on
            return cls({}, ())
        return cls({name: images[name] for name in chosen}, used)

    def pictures(self) -> Iterator[Picture]:
        scenes = default_pictures(1, _SCENES)
        yield from map(_with_black_and_white, self._photos() if self.images else scenes)

    def _photos(self) -> Iterator[Picture]:
        for name, path in self.images.items():
            with contextlib.suppress(UnreadableImageError):  # the checks have reported it
                yield open_picture(path, name)

    def __str__(self) -> str:
        if not self.images:
            return f"Calibrated on {_SCENES} generated scenes."
        return f"Calibrated on {plural(len(self.images), 'image')} and verified on the others."


def measure_ranges(
    session: RepairSession,
    case: Case,
    path: Path,
    calibration: Calibration,
    *,
    scaling: Scaling | None,
    placeholders: bool,
) -> bool:
    """Recalibrate the file, or its copy at `path`. Return whether activations had to be guessed."""
    export, file_format = case.export, case.export.model.file_format
    guessed = session.patch(file_format, path, StateActivations(placeholders))
    model, _ = identify(path, read_head(path)) or (export.model, [])
    dequantized, ranges = _dequantized(replace(export, model=model)), dict[str, ValueRange]()
    if scaling and not export.spec.scaling.declared:
        own = replace(dequantized.spec.scaling, value=scaling)
        dequantized = replace(dequantized, spec=replace(dequantized.spec, scaling=own))
    for ref, values in _intermediates(
        case, dequantized, dequantized.detector.quantized(), calibration.pictures()
    ):
        low, high = ranges.get(ref, (0.0, 0.0))
        ranges[ref] = min(low, float(values.min())), max(high, float(values.max()))
    ranges = (model.detector or export.detector).score_range().widened(ranges)
    session.patch(file_format, path, SetRanges(ranges, _sigmoid_heads(dequantized.detector)))
    return bool(guessed)


def allow_every_score(session: RepairSession, file_format: FileFormat, path: Path) -> None:
    """Widen a new file's score ranges, which its converter limited to the calibration's scores."""
    with contextlib.suppress(ModelError):  # the checks will report a file that cannot be read
        detector = file_format.read(path)
        scores = detector.score_range()
        if (ranges := scores.widened(scores.ranges)) != scores.ranges:
            session.patch(file_format, path, SetRanges(ranges, _sigmoid_heads(detector)))


def worst_layers(case: Case, calibration: Calibration, share: float) -> list[str]:
    """Return this share of the layers, whose steps are largest relative to their usual outputs."""
    convs, quantized = case.export.detector.convs(), {*case.export.detector.quantized()}
    steps = {
        k.reads.ref: (k.after, (k.reads.quantization or (None,))[0])
        for k in convs
        if k.after and k.reads and (k.reads.quantization or k.reads.ref in quantized)
    }
    losses: dict[str, float] = defaultdict(float)
    pictures = islice(calibration.pictures(), _TO_RANK_LAYERS)
    for ref, values in _intermediates(case, _dequantized(case.export), [*steps], pictures):
        layer, step = steps[ref]
        step = step or float(np.ptp(values)) / 255 or 1.0  # an IR states ranges, and no steps
        losses[layer] += step / (float(np.sqrt(np.mean(values**2))) + step)
    return sorted(losses, key=losses.__getitem__, reverse=True)[: max(int(len(convs) * share), 1)]


def _dequantized(export: Export) -> Export:
    dequantized = dequantized_export(export) if export.model.detector else None
    if dequantized is None or not dequantized.detector.quantized():
        raise CannotError("It cannot be dequantized to measure new ranges. Quantize it again.")
    return dequantized


def _intermediates(
    case: Case, dequantized: Export, refs: Sequence[str], pictures: Iterable[Picture]
) -> Iterator[tuple[str, Array]]:
    subject = ModelSubject(dequantized, case.subject.worker)
    tensors = [Tensor(ref, ref) for ref in refs]
    for picture in pictures:
        yield from zip(refs, subject.intermediates(tensors, picture, dequantized.spec), strict=True)


def _sigmoid_heads(detector: Detector) -> list[str]:
    """Return the class heads whose logits go through a sigmoid, as a single column always does."""
    head = detector.head
    one_column = head.score_columns == 1
    if head.converter == "sigmoid" or (head.converter is None and one_column):
        return [conv.name for conv in detector.convs() if conv.head == "scores"]
    return []


def _with_black_and_white(picture: Picture) -> Picture:
    """Add a black and a white pixel, so that the calibrated input covers the training range.

    Whole black or white images would too, but they drive some networks to unrealistic values.
    """

    def draw(size: Size) -> Pixels:
        pixels = picture.pixels(size).copy()
        pixels[0, 0], pixels[-1, -1] = 0, 255
        return pixels

    return Picture(picture.name, draw, picture.size)
