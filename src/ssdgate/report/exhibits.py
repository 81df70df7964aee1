"""The pictures and series that the HTML report shows of one export."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from ssdgate.checks.answers import DrawnImage, LayerErrors, Measured
from ssdgate.detection.boxes import clip
from ssdgate.detection.matching import pair
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections
from ssdgate.images.picture import Pixels
from ssdgate.report.pictures import Box, Exhibit, SideBySide
from ssdgate.survey.comparison import Example
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

_LONGEST_SIDE = 480


def exhibit_of(subject: Subject, measured: Sequence[Measured]) -> Exhibit:
    comparison, runner, names = subject.measured.comparison, subject.runner, subject.class_names
    worst = reversed(comparison.worst) if comparison else ()
    return Exhibit(
        artifact=subject.name,
        command=subject.export.command,
        worst=tuple(_side_by_side(example, runner, names) for example in worst if runner),
        scores=comparison.heads.pairs if comparison else (),
        layers=next((dict(m.by_layer) for m in measured if isinstance(m, LayerErrors)), {}),
        drawn=next((_encoded(m.pixels, "PNG") for m in measured if isinstance(m, DrawnImage)), b""),
    )


def _side_by_side(example: Example, runner: Runner, names: Mapping[int, str]) -> SideBySide:
    picture = example.picture
    scale = _LONGEST_SIDE / max(picture.size)
    height, width = (max(round(side * scale), 1) for side in picture.size)
    expected, found = (
        runner.unfit(picture, d.where(d.scores >= FAINT)) for d in (example.expected, example.found)
    )
    rows, columns, _ = pair(expected, found)

    def boxes(detections: Detections, paired: Array, alone: str) -> tuple[Box, ...]:
        corners = clip(detections.boxes) * (height, width, height, width)
        return tuple(
            Box(
                label=names.get(int(detections.classes[n]), f"class {detections.classes[n] + 1}"),
                score=float(detections.scores[n]),
                corners=tuple(corners[n].round(1).tolist()),
                state="matched" if n in paired else alone,
            )
            for n in range(len(detections))
            if detections.scores[n] >= CONFIDENT
            or n in paired[np.maximum(expected.scores[rows], found.scores[columns]) >= CONFIDENT]
        )

    return SideBySide(
        name=picture.name,
        size=(height, width),
        jpeg=_encoded(picture.pixels((height, width)), "JPEG"),
        expected=boxes(expected, rows, "missing"),
        found=boxes(found, columns, "extra"),
    )


def _encoded(pixels: Pixels, kind: str) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()
