"""Builds the images and plots that the HTML report shows for one export."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from ssdgate.checks.answers import DrawnImage, LayerErrors, Measured
from ssdgate.checks.application import as_detections, verdict_on
from ssdgate.detection.boxes import clip
from ssdgate.detection.matching import match_detections
from ssdgate.detection.types import CONFIDENT, FAINT, Array, Detections
from ssdgate.diagnosis.application import Verdict
from ssdgate.diagnosis.imitation.running import Reading, place
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.comparison import Example
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.images.picture import Picture, Pixels
from ssdgate.report.pictures import Box, Exhibit, SideBySide
from ssdgate.subjects.application import APPLICATION, Answer
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.preprocessing import to_image_coords

_LONGEST_SIDE = 480
_APPLICATION_IMAGES, _APPLICATION_ROWS = 4, 30


def exhibit_of(case: Case, measured: Sequence[Measured]) -> Exhibit:
    comparison, subject, names = case.measured.comparison, case.subject, case.class_names
    worst = reversed(comparison.worst) if comparison else ()
    return Exhibit(
        artifact=case.name,
        command=case.export.command,
        worst=tuple(_example(example, subject, names) for example in worst),
        scores=comparison.heads.pairs if comparison else (),
        layers=next((dict(m.by_layer) for m in measured if isinstance(m, LayerErrors)), {}),
        drawn=next((_encoded(m.pixels, "PNG") for m in measured if isinstance(m, DrawnImage)), b""),
    )


def application_exhibit(evaluation: Evaluation) -> Exhibit | None:
    """Return the images on which the application differs most from a correct use of its model."""
    if not isinstance(verdict := verdict_on(evaluation), Verdict):
        return None
    right, names = replace(verdict.guess, mistakes=()), dict(evaluation.class_names())
    comparer, classes = right.comparer, dict(verdict.classes)

    def difference(answer: Answer) -> tuple[float, float]:
        tally = right.tally([answer])
        return round(tally.weight - tally.shared + tally.invalid, 1), tally.weight

    def shown(answer: Answer) -> SideBySide:
        imitation = comparer.imitator.imitate(answer, right.feeding)
        boxes = place(imitation.kept.boxes, imitation, right.feeding, Reading())
        rows = sorted(answer.rows, key=lambda row: -row.score)[:_APPLICATION_ROWS]
        for label in {row.label for row in rows} - classes.keys():
            classes[label] = number = min([-1, *names, *classes.values()]) - 1
            names[number] = label
        found = as_detections(rows, answer.picture.size, classes)
        found = replace(found, scores=found.scores * comparer.table.factor)
        return _side_by_side(answer.picture, replace(imitation.kept, boxes=boxes), found, names)

    worst = sorted(verdict.answers.compared, key=difference, reverse=True)[:_APPLICATION_IMAGES]
    return Exhibit(APPLICATION, None, tuple(map(shown, worst)), (), {}, b"")


def _example(example: Example, subject: ModelSubject, names: Mapping[int, str]) -> SideBySide:
    picture, sides = example.picture, (example.expected, example.found)
    expected, found = (to_image_coords(subject.spec, picture, side) for side in sides)
    return _side_by_side(picture, expected, found, names)


def _side_by_side(
    picture: Picture, expected: Detections, found: Detections, names: Mapping[int, str]
) -> SideBySide:
    scale = _LONGEST_SIDE / max(picture.size)
    height, width = (max(round(side * scale), 1) for side in picture.size)
    expected, found = (side.where(side.scores >= FAINT) for side in (expected, found))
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
