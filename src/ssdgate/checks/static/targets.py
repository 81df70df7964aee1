"""A release against each `--target`, and against its Model Optimizer configs."""

from collections.abc import Iterator
from dataclasses import replace

from ssdgate.base.findings import Cause, Judgement, inconclusive
from ssdgate.checks.static.versions import check_version
from ssdgate.formats.mo_config import check_mo_config, is_cut_by_mo_configs
from ssdgate.formats.registry import hosts
from ssdgate.release.release import Export, Release
from ssdgate.release.request import Target


def check_targets(release: Release) -> Iterator[Judgement]:
    exports = {export.name: export for export in release.all_exports}
    for target in release.targets:
        found = [replace(judgement, about=name) for name, judgement in _check(target, exports)]
        fix = "Give a sound file of that runtime's format, or drop the target."
        yield from found or [inconclusive(f"No model could be held against {target}.", fix)]


def _check(target: Target, exports: dict[str, Export]) -> Iterator[tuple[str, Judgement]]:
    if (host := hosts().get(target.name)) is None:
        for name, export in exports.items():
            if export.runtime and export.runtime.name == target.name:
                yield name, check_version(export, target)
        return
    # With no file of its format, it says how to make one.
    candidates = {name: e for name, e in exports.items() if host in e.model.file_format.hosts}
    for name, export in (candidates or exports).items():
        model = export.model
        if model.problem is None or model.problem.cause is Cause.CANNOT_RUN:
            yield name, host.judge(model, export.spec.scaling if model.detector else None)


def check_mo_configs(release: Release) -> Iterator[Judgement]:
    graphs = (e for e in release.exports if is_cut_by_mo_configs(e.model) and e.runtime)
    graph = next(graphs, None)
    for name, config in release.mo_configs.items():
        if graph:
            size = graph.spec.size.value
            yield check_mo_config(name, config, graph.model.path, graph.name, size)
        else:
            message = "It was not checked: there is no frozen graph to hold it against."
            yield inconclusive(message, "Give the frozen graph too.", about=name)
