"""The boxes in the Object Detection API's TFRecords."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from ssdgate.formats.side_files.annotations.model import (
    IN_SHARES,
    Annotated,
    Annotations,
    Id,
    by_corners,
)
from ssdgate.formats.side_files.records import read_examples


def read_records(files: Sequence[Path]) -> Annotations:
    images, categories = [], dict[Id, str]()
    for name, features in read_examples(files):
        sides = [
            features.get(f"image/object/bbox/{s}", ()) for s in ("xmin", "ymin", "xmax", "ymax")
        ]
        ids, texts, crowd, difficult = (
            features.get(f"image/object/{key}", ())
            for key in ("class/label", "class/text", "is_crowd", "difficult")
        )
        if len({*map(len, sides), len(ids) or len(texts)}) > 1:
            raise ValueError(f"{name} does not have four corners and a class for each object")
        truths = []
        for number, text, many, hard, *corners in zip_longest(ids, texts, crowd, difficult, *sides):
            label = text.decode(errors="replace") if text else f"class {number}"
            categories.setdefault(category := label if number is None else number, label)
            truths.append(by_corners(category, corners, crowd=bool(many), difficult=bool(hard)))
        images.append(Annotated((name,), IN_SHARES, tuple(truths)))
    return Annotations(tuple(images), categories)
