"""The boxes in the Object Detection API's TFRecords."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from ssdgate.sidefiles.annotations.model import UNIT_SIZE, Annotated, Annotations, Id, Truth
from ssdgate.sidefiles.records import Features


def from_examples(examples: Iterable[tuple[str, Features]]) -> Annotations:
    """Read the boxes of every example.

    The API looks an object's class text up in the label map, and uses its number only if it has no
    text. So the numbers are kept as ids only if none of them stands for two texts.
    """
    objects = {name: [*_objects(name, features)] for name, features in examples}
    pairs = {(truth.category, text) for own in objects.values() for truth, text in own if text}
    texts = dict(pairs)
    by_text = len(texts) < len(pairs)
    images, categories = [], dict[Id, str]()
    for name, own in objects.items():
        truths = []
        for truth, text in own:
            known = text or (not by_text and texts.get(truth.category))
            label = known or f"class {truth.category}"
            categories[category := label if by_text else truth.category] = label
            truths.append(replace(truth, category=category))
        images.append(Annotated((name,), UNIT_SIZE, tuple(truths)))
    return Annotations(tuple(images), categories)


def _objects(name: str, features: Features) -> Iterator[tuple[Truth, str]]:
    """Yield each object of an example with its class text, which may be empty."""
    sides = [features.get(f"image/object/bbox/{s}", ()) for s in ("xmin", "ymin", "xmax", "ymax")]
    ids, texts, crowd, difficult = (
        features.get(f"image/object/{key}", ())
        for key in ("class/label", "class/text", "is_crowd", "difficult")
    )
    if len({*map(len, sides), len(ids) or len(texts)}) > 1:
        raise ValueError(f"{name} does not have four corners and a class for each object")
    for number, encoded, many, hard, *corners in zip_longest(ids, texts, crowd, difficult, *sides):
        text = encoded.decode(errors="replace") if encoded else ""
        category = text if number is None else number
        yield Truth.from_corners(category, corners, crowd=bool(many), difficult=bool(hard)), text
