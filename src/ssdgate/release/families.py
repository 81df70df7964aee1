"""Which of a folder's models are exports of one training, and which side files go with them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ssdgate.formats.backend import Artifact
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector
from ssdgate.formats.directions import SEVERAL, compare_kernels

# Converters merge or rewrite a few layers, but never this many.
_SHARED_LAYERS = 0.6
Models = Mapping[str, Artifact]


def find_families(models: Models, described: Collection[Path] = ()) -> list[list[str]]:
    """In the order given. `described` are the folders that hold a config or a label map."""
    networks = ({name: models[name] for name in names} for names in _networks(models))
    return [family for network in networks for family in _trainings(network, described)]


def nearest_families(path: Path, families: Sequence[Sequence[Path]]) -> list[int]:
    """Those that a side file lies closest to."""
    depths = [
        max(len({*path.parents} & {*model.parents}) for model in family) for family in families
    ]
    return [number for number, depth in enumerate(depths) if depth == max(depths)]


def is_of_this_network(checkpoint: Checkpoint, detector: Detector) -> bool:
    """A pretrained checkpoint for other classes is not."""
    kernels = detector.kernels()
    lacking = [kernel for kernel in kernels if kernel.filters.shape not in checkpoint.shapes]
    # A shape with one row is only the other way to read a depthwise kernel.
    stored = Counter({shape: n for shape, n in checkpoint.shapes.items() if shape[0] > 1})
    used = (stored & Counter(kernel.filters.shape for kernel in kernels)).total()
    return (
        len(lacking) < (1 - _SHARED_LAYERS) * len(kernels)
        and used >= _SHARED_LAYERS * min(stored.total(), len(kernels))
        and not any(kernel.head for kernel in lacking)
    )


def _networks(models: Models) -> list[list[str]]:
    """A file that tells nothing goes with the model that it lies closest to."""
    networks: list[list[str]] = []
    telling = {
        name: d
        for name, model in models.items()
        if (d := model.detector) and (d.kernels() or (d.outputs and d.outputs.classes))
    }
    for name, detector in telling.items():
        kin = (n for n in networks if not any(_unrelated(detector, telling[other]) for other in n))
        if (network := next(kin, None)) is None:
            networks.append(network := [])
        network.append(name)
    places = [[models[name].path for name in network] for network in networks]
    for name in (name for name in models if networks and name not in telling):
        networks[nearest_families(models[name].path, places)[0]].append(name)
    place = {name: number for number, name in enumerate(models)}
    ordered = (sorted(network, key=place.__getitem__) for network in networks or [[*models]])
    return sorted(ordered, key=lambda network: place[network[0]])


def _unrelated(a: Detector, b: Detector) -> bool:
    counts = [d.outputs.classes for d in (a, b) if d.outputs and d.outputs.classes]
    if len(counts) == 2 and abs(counts[0] - counts[1]) > 1:
        return True
    ours, theirs = (Counter(kernel.filters.shape for kernel in d.kernels()) for d in (a, b))
    if not ours or not theirs:
        return False
    return (ours & theirs).total() < _SHARED_LAYERS * max(ours.total(), theirs.total())


def _trainings(models: Models, described: Collection[Path]) -> list[list[str]]:
    """Folders are apart if each has its own description, and its own weights in the same form.

    Any other export with other weights is a stale one, and must stay to be found out.
    """
    shared = set.intersection(*({*model.path.parents} for model in models.values()))
    homes: dict[Path, list[str]] = {}
    for name, model in models.items():
        own = (p for p in reversed(model.path.parents) if p in described and p not in shared)
        homes.setdefault(next(own, model.path), []).append(name)
    if len(homes.keys() & {*described}) < 2:
        return [[*models]]
    families: list[list[str]] = []
    for home, names in sorted(homes.items(), key=lambda item: item[0] not in described):
        best = models[names[0]]
        if same := next((f for f in families if not _other_weights(models[f[0]], best)), None):
            same += names
        elif not families or (home in described and _form(best) == _form(models[families[0][0]])):
            families.append(names)
        else:
            families[0] += names
    return [[name for name in models if name in family] for family in families]


def _form(model: Artifact) -> object:
    if model.source_rank is not None:
        return "training's own graph"
    return model.format, model.detector and model.detector.precision


def _other_weights(a: Artifact, b: Artifact) -> bool:
    if not (a.detector and b.detector):
        return False
    quantized = a.detector.precision.quantized or b.detector.precision.quantized
    layers = compare_kernels(a.detector.kernels(), b.detector.kernels(), quantized=quantized)
    return sum(layer.turned for layer in layers) >= SEVERAL
