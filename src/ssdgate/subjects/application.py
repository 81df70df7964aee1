"""The user's application as a subject: a command, a file of its rows, or a Python function.

Unlike a model, it cannot be run again in another way. So all three are only their `Answers`.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, permutations
from pathlib import Path
from typing import Any

import numpy as np

from ssdgate.application.coco_results import parse_results
from ssdgate.application.command import run_command
from ssdgate.application.rows import Row, Rows, parse_rows
from ssdgate.application.test_images import write_test_images
from ssdgate.base import limits
from ssdgate.base.errors import UsageError
from ssdgate.base.wording import printable
from ssdgate.detection.boxes import swap_axes
from ssdgate.detection.types import Array, Detections
from ssdgate.graph.io_spec import ROLES, IOSpec
from ssdgate.images.files import UnreadableImageError, is_turned, open_picture, orientation_of
from ssdgate.images.picture import Picture, Pixels
from ssdgate.release.release import Release
from ssdgate.sidefiles.text import decode, read_text

Detect = Callable[[Pixels], Any]

APPLICATION = "the application"  # its name in reports

_LEAST_DECODED = 512  # a JPEG decoder that scales down would change what a resize kernel sees
_MOST_UPRIGHT, _MOST_TURNED = 40, 12  # of the images that are compared with a model
_START_SECONDS, _SECONDS_PER_IMAGE = 15, 1
_LONGEST_ARGUMENTS = 7000 if os.name == "nt" else 100_000
_ERROR_LINES = 10


@dataclass(frozen=True, eq=False)
class Answer:
    """What an application found on one image."""

    picture: Picture
    orientation: int  # the image's EXIF tag: 1 if its pixels are stored upright
    rows: list[Row]
    is_jpeg: bool = False  # decoders differ a little on those

    @cached_property
    def is_flat(self) -> bool:
        """Whether the image has one colour. Most mistakes would leave such an image as it is."""
        return not np.ptp(self.picture.pixels((32, 32)), axis=(0, 1)).any()


@dataclass(frozen=True)
class Answers:
    compared: list[Answer]
    rows: Rows = field(default_factory=dict)  # on the release's own images, for their mAP
    normalized: bool = False  # whether it means to give boxes in 0..1, and not in pixels
    class_base: int | None = None  # if it is stated
    order: tuple[str, ...] = ROLES  # in which a function returned its arrays
    errors: str = ""  # a sentence with the end of its standard error


def answers_for(release: Release) -> Answers | None:
    """Return the answers of the application that the request names, if it names one."""
    request = release.request
    if not request.has_application:
        return None
    if request.app is not None and request.detections:
        raise UsageError("Give either --app or --detections, not both.")
    if release.others:
        raise UsageError(
            f"{release.exports[0].name} and {release.others[0].name} are unrelated models. To "
            "check an application, name only the model that it uses."
        )
    if request.detections:
        return _read_answers(release, request.detections)
    return _run_application(release, request.app or "")


def call_function(release: Release, spec: IOSpec, detect: Detect, class_base: int) -> Answers:
    """Call a function from an RGB array to boxes, classes and scores, on the test images."""
    with tempfile.TemporaryDirectory(prefix="ssdgate-") as folder:
        paths = write_test_images(release, Path(folder), spec)
        pictures = [open_picture(path) for path in paths if not is_turned(path)]
    arrays = [_call(detect, picture) for picture in pictures]
    # If the stated order gives no valid rows, the shapes and values show which array is which.
    readings = {order: [_rows_of(a, order) for a in arrays] for order in permutations(ROLES)}
    order = max(readings, key=lambda order: sum(map(_count_valid, readings[order])))
    compared = [Answer(p, 1, rows) for p, rows in zip(pictures, readings[order], strict=True)]
    return Answers(compared, normalized=True, class_base=class_base, order=order)


def _read_answers(release: Release, given: Path) -> Answers:
    request, files = release.request, release.images
    if not files:
        raise UsageError("With --detections, give --images the folder that the application ran on.")
    try:
        text = read_text(release.locate(given), limit=limits.ANNOTATION_BYTES)
        if re.match(r'\s*(\[\s*[{\]]|\{\s*")', text):
            annotations = request.annotations and release.locate(request.annotations)
            rows = parse_results(text, files, annotations)
        else:
            rows = parse_rows(text, files)
    except (OSError, ValueError) as error:
        raise UsageError(f"--detections {given}: {getattr(error, 'strerror', error)}.") from error
    return Answers(_compared(release, files, rows), rows)


def _run_application(release: Release, command: str) -> Answers:
    if os.name == "nt":  # there, a backslash separates folders
        command = command.replace("\\", "\\\\")
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise UsageError("--app needs a command, with each of its quotes closed.") from error
    words = [os.path.expanduser(program), *arguments]  # noqa: PTH111 - Path would drop a "./"
    with tempfile.TemporaryDirectory(prefix="ssdgate-", dir=release.scratch) as folder:
        files = {path.name: path for path in write_test_images(release, Path(folder))}
        rows, errors = _run_on(release, words, files)
        compared, annotated = _compared(release, files, rows), Rows()
    for batch in _batches(release.images, release.truth.images if release.truth else ()):
        annotated |= _run_on(release, words, batch)[0]
    return Answers(compared, annotated, errors=errors)


def _run_on(release: Release, words: list[str], files: Mapping[str, Path]) -> tuple[Rows, str]:
    """Return the rows that the command prints, and a sentence on its standard error."""
    request, usual = release.request, _START_SECONDS + _SECONDS_PER_IMAGE * len(files)
    ending = run_command(
        [*words, *map(str, files.values())],
        request.base.absolute(),
        request.environment or dict(os.environ),
        release.config.settings.app_seconds or usual,
    )
    lines = map(printable, ending.errors.strip().splitlines()[-_ERROR_LINES:])
    errors = "\n".join(["Its standard error ends with:", *lines]) if ending.errors.strip() else ""
    if ending.problem:
        raise UsageError(f"--app: the application {ending.problem}. {errors}".strip())
    try:
        return parse_rows(decode(ending.output), files), errors
    except ValueError as error:
        raise UsageError(f"--app: in its output, {error}. {errors}".strip()) from error


def _batches(files: Mapping[str, Path], names: Iterable[str]) -> Iterator[dict[str, Path]]:
    """Yield groups of images that fit on one command line, and have distinct file names."""
    batch: dict[str, Path] = {}
    taken, length = set[str](), 0
    for name in names:
        path = files[name]
        if path.name in taken or length > _LONGEST_ARGUMENTS:
            yield batch
            batch, taken, length = {}, set(), 0
        batch[name], length = path, length + len(str(path)) + 3
        taken.add(path.name)
    yield from filter(None, [batch])


def _compared(release: Release, files: Mapping[str, Path], rows: Rows) -> list[Answer]:
    """Return the answers on the first images that are stored upright, and on some that are not."""
    side = max(_LEAST_DECODED, *(max(export.spec.size.value) for export in release.exports))

    def answers(turned: bool) -> Iterator[Answer]:
        for name, path in files.items():
            if ((orientation := orientation_of(path)) != 1) == turned:
                try:
                    picture = open_picture(path, name, needed=side)
                except UnreadableImageError:  # another rule reports it
                    continue
                is_jpeg = path.suffix.lower().startswith(".j")
                yield Answer(picture, orientation, rows.get(name, []), is_jpeg)

    upright = [*islice(answers(False), _MOST_UPRIGHT)]
    if found := [*upright, *islice(answers(True), _MOST_UPRIGHT + _MOST_TURNED - len(upright))]:
        return found
    raise UsageError("None of the images can be read. Give --images a folder of photos.")


def _call(detect: Detect, picture: Picture) -> dict[str, Array]:
    answer = detect(picture.pixels(picture.size).copy())
    if isinstance(answer, Detections):
        answer = answer.boxes, answer.classes, answer.scores
    try:
        with np.errstate(invalid="ignore"):  # rows past the count can hold any bits
            return {r: np.array(part, float) for r, part in zip(ROLES, answer, strict=True)}
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The application must return boxes, classes and scores: {error}."
        ) from error


def _rows_of(arrays: Mapping[str, Array], order: tuple[str, ...]) -> list[Row]:
    """Return the rows, where `order` names the arrays that hold boxes, classes and scores."""
    boxes, classes, scores = (arrays[role].ravel() for role in order)
    if not boxes.size == 4 * classes.size == 4 * scores.size:
        return [Row("", np.nan, (np.nan,) * 4)]
    columns = classes.tolist(), scores.tolist(), swap_axes(boxes.reshape(-1, 4)).tolist()
    # Quantized outputs turn the class 7 into 6.98.
    return [
        Row(f"{number:.0f}" if min(number % 1, -number % 1) < 0.1 else "", score, tuple(box))
        for number, score, box in zip(*columns, strict=True)
    ]


def _count_valid(rows: list[Row]) -> int:
    return sum(bool(row.label) and 0 < row.score <= 1.01 for row in rows)
