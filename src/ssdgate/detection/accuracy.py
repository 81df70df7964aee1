"""COCO mAP, by faster-coco-eval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssdgate.detection.boxes import clip
from ssdgate.detection.types import CONFIDENT, Detections

_JACKKNIFE_GROUPS = 8


@dataclass(frozen=True)
class Scored:
    """The ground truth and the detections of one image."""

    size: tuple[float, float]  # height, width
    objects: Sequence[dict[str, Any]]  # in COCO's form, with the model's classes as category_id
    found: Detections


def as_coco(images: Sequence[Scored]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    objects = [{**o, "image_id": n} for n, image in enumerate(images, 1) for o in image.objects]
    dataset = {
        "info": {},
        "images": [{"id": n} for n in range(1, len(images) + 1)],
        "annotations": [{**o, "id": n} for n, o in enumerate(objects, 1)],
        "categories": [{"id": c} for c in sorted({o["category_id"] for o in objects})],
    }
    results = []
    for number, image in enumerate(images, 1):
        found = image.found
        corners = clip(found.boxes.astype(float)) * (image.size * 2)
        listed = zip(corners.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True)
        results += [
            {"image_id": number, "category_id": c, "score": s, "bbox": [x, y, x2 - x, y2 - y]}
            for (y, x, y2, x2), s, c in listed
        ]
    return dataset, results


def as_objects(size: tuple[float, float], found: Detections) -> list[dict[str, Any]]:
    """Return the confident detections of an image as its ground truth."""
    _, listed = as_coco([Scored(size, (), found.where(found.scores >= CONFIDENT))])
    return [
        {"category_id": each["category_id"], "bbox": each["bbox"], "area": area, "iscrowd": 0}
        for each in listed
        if (area := each["bbox"][2] * each["bbox"][3]) > 0
    ]


def average_precisions(images: Sequence[Scored], *, loose: bool = False) -> dict[int, float]:
    """Return the AP of each annotated class, over IoU 0.5 to 0.95, or at 0.5 alone if `loose`."""
    from faster_coco_eval import COCO, COCOeval_faster  # only runs with annotations need it

    dataset, results = as_coco(images)
    classes = [category["id"] for category in dataset["categories"]]
    if not classes or not results:
        return dict.fromkeys(classes, 0.0)
    truth = COCO(dataset)
    detections = truth.loadRes(results)
    evaluation = COCOeval_faster(truth, detections, "bbox", print_function=lambda *_: None)
    evaluation.evaluate()
    evaluation.accumulate()
    by_iou = np.asarray(evaluation.eval["precision"])[:, :, :, 0, -1]
    precisions = by_iou[: 1 if loose else None].mean(axis=(0, 1))
    return {c: float(ap) for c, ap in zip(classes, precisions, strict=True) if ap >= 0}


def mean_of(per_class: dict[int, float]) -> float:
    return float(np.mean([*per_class.values()] or [0.0]))


def map_of(images: Sequence[Scored], *, loose: bool = False) -> float:
    return mean_of(average_precisions(images, loose=loose))


def standard_error(
    own: Sequence[Scored], other: Sequence[Scored], *, share: float = 1.0, loose: bool = False
) -> float:
    """Return the standard error of `share` times the other's mAP, minus its own.

    Both list the same images. The jackknife leaves each group of images out of both in turn, so
    the noise that they share cancels, and the objects of one image never count as independent.
    """

    def without(images: Sequence[Scored], group: int) -> float:
        kept = [image for n, image in enumerate(images) if n % _JACKKNIFE_GROUPS != group]
        return map_of(kept, loose=loose)

    gaps = [share * without(other, n) - without(own, n) for n in range(_JACKKNIFE_GROUPS)]
    return float(np.std(gaps) * np.sqrt(_JACKKNIFE_GROUPS - 1))
