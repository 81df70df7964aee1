"""Finds the image file that each annotation describes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from ssdgate.base.paths import normalized, shown
from ssdgate.sidefiles.annotations import Annotated

Similarity = tuple[int, ...]


@dataclass(frozen=True)
class _Name:
    """A path in a form that ignores letter case, the kind of slash and the form of accents."""

    folders: tuple[str, ...]  # the innermost first
    file: str

    @classmethod
    def of(cls, written: str) -> "_Name":
        path = PurePosixPath(_composed(written).lower())
        return cls(path.parent.parts[::-1], path.name)

    @property
    def keys(self) -> set[str]:
        return {self.file, re.sub(r"\.[a-z]\w{1,4}$", "", self.file)}

    def similarity(self, other: "_Name") -> Similarity:
        """Score a pair by their common trailing folders, then extension, then other folders."""
        pairs = zip(self.folders, other.folders, strict=False)
        ending = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
        return ending, self.file == other.file, len({*self.folders} & {*other.folders})


def match_images(
    annotated: Sequence[Annotated], images: Mapping[str, Path]
) -> dict[str, Annotated]:
    """Return the annotation of each image that has one, by the image's name.

    An annotation and an image are paired if each is the other's best match. A tie raises
    ValueError, since boxes that are scored on the wrong image would be blamed on the model.
    """
    found: dict[str, int] = {}
    ties: list[tuple[list[int], list[str]]] = []
    for rank in range(max((len(entry.names) for entry in annotated), default=0)):
        paired = {*found.values()}
        written = {
            number: entry.names[rank]
            for number, entry in enumerate(annotated)
            if number not in paired and rank < len(entry.names) and entry.names[rank]
        }
        scores = _similarities(written, {n: path for n, path in images.items() if n not in found})
        rivals: dict[str, dict[int, Similarity]] = defaultdict(dict)
        for number, candidates in scores.items():
            for name, score in candidates.items():
                rivals[name][number] = score
        for number, candidates in scores.items():
            best = max(candidates.values())
            names = [
                name
                for name, score in candidates.items()
                if score == best == max(rivals[name].values())
            ]
            numbers = [n for n, score in rivals[names[0]].items() if score == best] if names else []
            if len(names) == 1 and len({annotated[n].truths for n in numbers}) == 1:
                found[names[0]] = number
            elif names:
                ties.append((numbers, names))
    _refuse_ties(ties, found, annotated)
    return {name: annotated[number] for name, number in found.items()}


def _similarities(
    written: Mapping[int, str], images: Mapping[str, Path]
) -> dict[int, dict[str, Similarity]]:
    """Return, for each annotation, its similarity to each image that it may describe."""
    exact: dict[str, list[str]] = defaultdict(list)
    by_key: dict[str, dict[str, _Name]] = defaultdict(dict)
    for name, path in images.items():
        exact[_composed(name)].append(name)
        # The folders above --images count too. An unpacked copy has only its name.
        whole = shown(normalized(path))
        parsed = _Name.of(whole if whole.endswith(f"/{name}") else name)
        for key in parsed.keys:
            by_key[key][name] = parsed
    scores: dict[int, dict[str, Similarity]] = {}
    for number, text in written.items():
        own = _Name.of(text)
        if same := exact.get(_composed(text)):
            scores[number] = {name: (True, name == text) for name in same}
        elif near := {n: p for key in sorted(own.keys) for n, p in by_key.get(key, {}).items()}:
            scores[number] = {name: (False, *own.similarity(p)) for name, p in near.items()}
    return scores


def _refuse_ties(
    ties: Sequence[tuple[list[int], list[str]]],
    found: Mapping[str, int],
    annotated: Sequence[Annotated],
) -> None:
    """Raise ValueError for the first tie that an annotation's other names did not settle."""
    paired = {*found.values()}
    for numbers, names in ties:
        if paired & {*numbers} or found.keys() >= {*names}:
            continue
        first, *others = (annotated[number].names[0] for number in numbers)
        if len(names) > 1:
            raise ValueError(
                f"{first} may describe {names[0]} or {names[1]}. Give --images the one folder "
                "that is meant, or put the subfolder in the annotation's name"
            )
        raise ValueError(
            f"{names[0]} is annotated twice with different boxes, as {first} and as {others[0]}. "
            "Keep one of them, or put the images in the subfolders that the annotations name"
        )


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/"))
