"""A release against each `--target`, and against its Model Optimizer configs."""

from collections.abc import Iterator
from dataclasses import replace

from ssdgate.base.findings import Cause, Judgement, doubts
from ssdgate.formats.registry import hosts
from ssdgate.formats.side_files.mo_config import check_mo_config, is_cut_by_mo_configs
from ssdgate.inspection.versions import check_version
from ssdgate.release.release import Export, Release
from ssdgate.release.request import Platform


def check_platforms(release: Release) -> Iterator[Judgement]:
    exports = {export.name: export for export in release.all_exports}
    for platform in release.platforms:
        found = [replace(judgement, about=name) for name, judgement in _check(platform, exports)]
        fix = "Give a sound file of that runtime's format, or drop the target."
        yield from found or [doubts(f"No model could be held against {platform}.", fix)]


def _check(platform: Platform, exports: dict[str, Export]) -> Iterator[tuple[str, Judgement]]:
    if (host := hosts().get(platform.name)) is None:
        for name, model in ((name, export.artifact) for name, export in exports.items()):
            if model.runtime and model.runtime.name == platform.name:
                yield name, check_version(model, platform)
        return
    # With no file of its format, it says how to make one.
    candidates = {name: e for name, e in exports.items() if host in e.artifact.backend.hosts}
    for name, export in (candidates or exports).items():
        model = export.artifact
        if model.problem is None or model.problem.cause is Cause.CANNOT_RUN:
            yield name, host.judge(model, export.contract.scaling if export.contract else None)


def check_mo_configs(release: Release) -> Iterator[Judgement]:
    graphs = (e for e in release.exports if is_cut_by_mo_configs(e.artifact) and e.contract)
    graph = next(graphs, None)
    for name, config in release.mo_configs.items():
        if graph and graph.contract:
            size = graph.contract.size.value
            yield check_mo_config(name, config, graph.artifact.path, graph.name, size)
        else:
            message = "It was not checked: there is no frozen graph to hold it against."
            yield doubts(message, "Give the frozen graph too.", about=name)
