"""Builds the images and plots that the HTML report shows for one export."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from ssdgate.checks.answers import DrawnImage, LayerErrors, Measured
from ssdgate.detection.boxes import clip
from ssdgate.detection.matching import match_detections
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Example
from ssdgate.images.picture import Pixels
from ssdgate.report.pictures import Box, Exhibit, SideBySide
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.preprocessing import to_image_coords

_LONGEST_SIDE = 480


def exhibit_of(case: Case, measured: Sequence[Measured]) -> Exhibit:
    comparison, subject, names = case.measured.comparison, case.subject, case.class_names
    worst = reversed(comparison.worst) if comparison else ()
    return Exhibit(
        artifact=case.name,
        command=case.export.command,
        worst=tuple(_side_by_side(example, subject, names) for example in worst),
        scores=comparison.heads.pairs if comparison else (),
        layers=next((dict(m.by_layer) for m in measured if isinstance(m, LayerErrors)), {}),
        drawn=next((_encoded(m.pixels, "PNG") for m in measured if isinstance(m, DrawnImage)), b""),
    )


def _side_by_side(example: Example, subject: ModelSubject, names: Mapping[int, str]) -> SideBySide:
    picture = example.picture
    scale = _LONGEST_SIDE / max(picture.size)
    height, width = (max(round(side * scale), 1) for side in picture.size)
    expected, found = (
        to_image_coords(subject.spec, picture, d.where(d.scores >= FAINT))
        for d in (example.expected, example.found)
    )
    rows, columns, _ = match_detections(expected, found)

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
