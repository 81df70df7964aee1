"""Which of a folder's models are exports of one network."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ssdgate.formats.backend import Artifact
from ssdgate.formats.detector import Detector

# Converters merge or rewrite a few layers, but never this many.
_SHARED_LAYERS = 0.6


def find_families(models: Mapping[str, Artifact]) -> list[list[str]]:
    """In the order given. A file that tells nothing is in the first."""
    families: list[list[str]] = [[]]
    for name, artifact in models.items():
        for family in families:
            kin = (models[other].detector for other in family)
            if not any(artifact.detector and k and _unrelated(artifact.detector, k) for k in kin):
                family.append(name)
                break
        else:
            families.append([name])
    return families


def nearest_family(path: Path, families: Sequence[Sequence[Path]]) -> int | None:
    """The one that a side file lies closest to, if there is only one."""
    depths = [
        max(len({*path.parents} & {*model.parents}) for model in family) for family in families
    ]
    return depths.index(max(depths)) if depths.count(max(depths)) == 1 else None


def _unrelated(a: Detector, b: Detector) -> bool:
    counts = [d.outputs.classes for d in (a, b) if d.outputs and d.outputs.classes]
    if len(counts) == 2 and abs(counts[0] - counts[1]) > 1:
        return True
    ours, theirs = (Counter(kernel.filters.shape for kernel in d.kernels()) for d in (a, b))
    if not ours or not theirs:
        return False
    return (ours & theirs).total() < _SHARED_LAYERS * max(ours.total(), theirs.total())
