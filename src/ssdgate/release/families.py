"""Sorts the models of a release into families: the files that are compared with each other.

Two files are compared only if something says that they are one model: their weights match, the user
named them one by one, or they are two formats or precisions of one architecture.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, product
from pathlib import Path

from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.release import similarity

Models = Mapping[str, ModelFile]


def find_networks(models: Models) -> list[list[str]]:
    """Split models whose layers or classes are unrelated, keeping their order.

    A file whose layers and classes are unknown joins the nearest model in the folder tree.
    """
    networks: list[list[str]] = []
    comparable = {
        name: d
        for name, model in models.items()
        if (d := model.detector) and (similarity.layers_of(d) or (d.outputs and d.outputs.classes))
    }
    for name, detector in comparable.items():
        related = (n for n in networks if _belongs_with(detector, [comparable[m] for m in n]))
        if (network := next(related, None)) is None:
            networks.append(network := [])
        network.append(name)
    return _add_remaining(networks, models)


def find_families(
    models: Models, arguments: Sequence[Path], described: Collection[Path]
) -> list[list[str]]:
    """Split models into networks, and each network into its trainings, keeping their order.

    `arguments` are the paths that the user gave, and `described` are the folders that hold a
    pipeline.config or a label map.
    """

    def only(names: Sequence[str]) -> Models:
        return {name: models[name] for name in names}

    return [
        family
        for network in find_networks(models)
        for folder in _split_by_folder(only(network), described)
        for family in _split_by_training(only(folder), arguments)
    ]


def nearest_families(path: Path, families: Sequence[Sequence[Path]]) -> list[int]:
    """Return the indices of the families that are nearest to a file in the folder tree."""
    depths = [max(len({*path.parents} & {*p.parents}) for p in family) for family in families]
    return [number for number, depth in enumerate(depths) if depth == max(depths)]


def _belongs_with(detector: Detector, network: Sequence[Detector]) -> bool:
    """Return whether a model is related to all of these, or has the very layers of one of them.

    Otherwise a similar model that joined first would keep a file apart from its own exports.
    """
    related = [other for other in network if not similarity.are_unrelated(detector, other)]
    same = (similarity.have_one_architecture(detector, other) for other in related)
    return len(related) == len(network) or any(same)


def _add_remaining(families: Sequence[Sequence[str]], models: Models) -> list[list[str]]:
    """Add each model that is in no family to the nearest one, and restore the models' order."""
    places = [[models[name].path for name in family] for family in families]
    numbers = {name: number for number, family in enumerate(families) for name in family}
    complete: dict[int, list[str]] = {}
    for name, model in models.items():
        if name not in numbers:
            numbers[name] = nearest_families(model.path, places)[0] if places else 0
        complete.setdefault(numbers[name], []).append(name)
    return [*complete.values()]


def _split_by_folder(models: Models, described: Collection[Path]) -> list[list[str]]:
    """Separate folders that have their own side files, and other weights in the same format.

    An export stays with its folder, so that it fails if it has another folder's weights.
    """
    shared = set.intersection(*({*model.path.parents} for model in models.values()))
    folders: dict[Path, list[str]] = {}
    for name, model in models.items():
        own = (p for p in reversed(model.path.parents) if p in described and p not in shared)
        folders.setdefault(next(own, model.path), []).append(name)
    if len(folders.keys() & {*described}) < 2:
        return [[*models]]

    def form(model: ModelFile) -> object:
        return _variant(model) if model.source_rank is None else "training's own graph"

    families: list[list[str]] = []
    for folder, names in sorted(folders.items(), key=lambda item: item[0] not in described):
        best = models[names[0]]
        if same := next((f for f in families if not _weights_differ(models[f[0]], best)), None):
            same += names
        elif not families or (folder in described and form(best) == form(models[families[0][0]])):
            families.append(names)
        else:
            families[0] += names
    return [[name for name in models if name in family] for family in families]


def _split_by_training(models: Models, arguments: Sequence[Path]) -> list[list[str]]:
    """Split the models of one network into separate trainings.

    Files with the same weights stay together. Such a set then joins an earlier one if it can be a
    faulty export of that model, such as one from an older checkpoint.
    """
    readable = {n: d for n, m in models.items() if (d := m.detector) and similarity.layers_of(d)}
    # The longest argument is the one that names a file most exactly.
    given_by = {
        name: max(filter(model.path.is_relative_to, arguments), key=str, default=None)
        for name, model in models.items()
    }

    def are_rivals(a: str, b: str) -> bool:
        return given_by[a] == given_by[b] and _variant(models[a]) == _variant(models[b])

    def may_be_an_export_of(names: Sequence[str], family: Sequence[str]) -> bool:
        own, best = readable[names[0]], readable[family[0]]
        rivals = any(are_rivals(a, b) for a, b in product(names, family))
        if similarity.weights_gap(best, own) is not None:
            # One checkpoint is often published in several input sizes, and none of them is wrong.
            return not rivals or models[family[0]].source_rank is not None
        named = any(given_by[name] != given_by[family[0]] for name in names)
        alike = named or not similarity.have_other_sizes(best, own)
        return alike and not rivals and similarity.have_one_architecture(best, own)

    # Comparing weights is slow, and most releases do not need it.
    if not any(
        are_rivals(a, b)
        or similarity.layer_shapes(readable[a].convs())
        != similarity.layer_shapes(readable[b].convs())
        or similarity.have_other_sizes(readable[a], readable[b])
        for a, b in combinations(readable, 2)
    ):
        return [[*models]]
    families: list[list[str]] = []
    for names in _by_weights_and_size(readable):
        options = [family for family in families if may_be_an_export_of(names, family)]
        places = [[models[name].path for name in family] for family in options]
        nearest = nearest_families(models[names[0]].path, places) if options else []
        named = all(given_by[names[0]] != given_by[family[0]] for family in options)
        if len(nearest) == 1 or (nearest and named):
            options[nearest[0]].extend(names)
        else:
            families.append(names)
    return _add_remaining(families, models)


def _by_weights_and_size(detectors: Mapping[str, Detector]) -> list[list[str]]:
    """Group the models that have the same weights and input size, keeping their order."""
    groups: list[list[str]] = []
    for name, detector in detectors.items():
        gaps = {
            number: gap
            for number, group in enumerate(groups)
            if not any(similarity.have_other_sizes(detectors[n], detector) for n in group)
            and (gap := similarity.weights_gap(detectors[group[0]], detector)) is not None
        }
        if gaps:
            groups[min(gaps, key=gaps.__getitem__)].append(name)
        else:
            groups.append([name])
    return groups


def _variant(model: ModelFile) -> object:
    return model.format, model.detector and model.detector.precision


def _weights_differ(a: ModelFile, b: ModelFile) -> bool:
    ours, theirs = a.detector, b.detector
    return bool(ours and theirs and similarity.weights_gap(ours, theirs) is None)
