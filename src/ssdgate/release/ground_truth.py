"""Matches annotations to a release: images by name, and categories to the model's classes."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssdgate.base.errors import UsageError
from ssdgate.detection.boxes import iou
from ssdgate.detection.matching import PAIR_IOU
from ssdgate.detection.types import FAINT, Detections
from ssdgate.images.picture import Size
from ssdgate.release.image_names import match_images
from ssdgate.sidefiles.annotations import Annotated, Id, read_annotations

_MIN_SIMILARITY = 0.85


@dataclass(frozen=True)
class GroundTruth:
    images: dict[str, Annotated]  # by the name of the image that was found
    categories: dict[Id, str]
    listed: int  # the number of images in the annotations, whether found or not

    def classes_by_name(self, names: Mapping[int, str]) -> dict[Id, int] | None:
        known = {plain_name(name): number for number, name in names.items()}
        found = {
            c: known[plain_name(n)] for c, n in self.categories.items() if plain_name(n) in known
        }
        return found if 2 * len(found) > min(len(self.categories), len(known)) else None

    def used(self) -> set[Id]:
        return {truth.category for image in self.images.values() for truth in image.truths}

    def misspelt(self, names: Mapping[int, str]) -> tuple[str, str] | None:
        """Return a category and a label that match nothing else and are nearly the same word."""
        labels = {plain_name(name): name for name in names.values()}
        unmatched = labels.keys() - {*map(plain_name, self.categories.values())}
        for name in sorted(self.categories[category] for category in self.used()):
            near = difflib.get_close_matches(plain_name(name), unmatched, 1, _MIN_SIMILARITY)
            if near and plain_name(name) not in labels:
                return name, labels[near[0]]
        return None

    def classes_by_overlap(self, found: Mapping[str, tuple[Size, Detections]]) -> dict[Id, int]:
        """Map each category to the class most often detected on its objects, each class once."""
        votes: Counter[tuple[Id, int]] = Counter()
        for name, (size, detections) in found.items():
            image, detected = self.images[name], detections.where(detections.scores >= FAINT)
            for truth in image.truths if len(detected) else ():
                x, y, width, height = truth.box
                box = np.array([y, x, y + height, x + width]) / ((image.size or size) * 2)
                if (hits := detected.where(iou(detected.boxes, box) >= PAIR_IOU)).scores.size:
                    votes[truth.category, int(hits.classes[hits.scores.argmax()])] += 1
        mapping: dict[Id, int] = {}
        for (category, number), _ in votes.most_common():
            if category not in mapping and number not in mapping.values():
                mapping[category] = number
        return mapping

    def classes_by_id(self, classes: int | None) -> dict[Id, int] | None:
        ids = sorted(category for category in self.categories if isinstance(category, int))
        if len(self.categories) == classes and (ids or classes == 1):
            ranked: list[Id] = [*ids] or [*self.categories]
            return {category: number for number, category in enumerate(ranked)}
        return {category: category - 1 for category in ids if category} or None


def read_truth(
    path: Path, images: Mapping[str, Path], left_out: Collection[str] = ()
) -> GroundTruth:
    """Read the annotations of the images. Those in `left_out` count as if they were not listed."""
    annotations = read_annotations(path)
    try:
        found = match_images(annotations.images, images)
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from error
    if not found:
        raise UsageError(f"{path} annotates none of the images. Give their folder with --images.")
    kept = {name: image for name, image in found.items() if name not in left_out}
    # An image that is listed twice with the same boxes is one image.
    listed = len({*annotations.images}) - (len(found) - len(kept))
    return GroundTruth(kept, annotations.categories, listed)


def plain_name(name: str) -> str:
    """Normalize a name, so that `traffic light`, `trafficlight` and `Traffic_Light` are equal."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name).casefold())
