"""A release against each `--target`, and against its Model Optimizer configs."""

from collections.abc import Iterator

from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.formats.artifact import Artifact
from ssdgate.formats.side_files.mo_config import check_mo_config
from ssdgate.formats.tflite.edgetpu import check_edgetpu
from ssdgate.inspection.versions import check_runtime
from ssdgate.release.release import Release
from ssdgate.release.request import Platform


def check_platforms(release: Release) -> Iterator[Finding]:
    models = {export.name: export.artifact for export in release.exports}
    for platform in release.platforms:
        if findings := list(_check(platform, models)):
            yield from findings
        else:
            message = f"No model could be held against {platform}."
            fix = "Give a sound file of that runtime's format, or drop the target."
            yield Finding(Check.TARGET, None, Outcome.INCONCLUSIVE, message, fix=fix)


def _check(platform: Platform, models: dict[str, Artifact]) -> Iterator[Finding]:
    if platform.name != "edgetpu":
        for name, model in models.items():
            if model.detector and model.detector.runtime == platform.name:
                yield check_runtime(name, model.detector, platform)
        return
    flatbuffers = {name: model for name, model in models.items() if model.format == "tflite"}
    for name, model in (flatbuffers or models).items():
        if model.problem is None or model.problem.cause is Cause.CANNOT_RUN:
            yield check_edgetpu(name, model)


def check_mo_configs(release: Release) -> Iterator[Finding]:
    graphs = (t for t in release.exports if t.artifact.format == "frozen_graph" and t.contract)
    graph = next(graphs, None)
    for name, config in release.mo_configs.items():
        if graph and graph.contract:
            size = graph.contract.size.value
            yield check_mo_config(name, config, graph.artifact.path, graph.name, size)
        else:
            message = "It was not checked: there is no frozen graph to hold it against."
            fix = "Give the frozen graph too."
            yield Finding(Check.MO_CONFIG, name, Outcome.INCONCLUSIVE, message, fix=fix)
