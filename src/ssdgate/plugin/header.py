"""What a run is about, before its tests: exports, runtimes, reference, tolerances and seed."""

import contextlib
from collections.abc import Iterator

from ssdgate.base.findings import ArtifactError
from ssdgate.base.wording import printable
from ssdgate.runtimes.client import Worker
from ssdgate.survey.session import Session
from ssdgate.survey.survey import Survey


def header(session: Session, *, with_versions: bool) -> list[str]:
    if with_versions:
        session.warm_up()
    lines = [line for survey in session.surveys for line in _release(survey)]
    runtimes = (_runtime(worker, with_versions) for worker in session.workers.values())
    lines.append(f"runtimes: {', '.join(runtimes) or 'none'}")
    return [printable(f"ssdgate {line}") for line in lines]


def _release(survey: Survey) -> Iterator[str]:
    request, reference = survey.release.request, survey.kin[0]
    yield f"exports: {', '.join(subject.export.short_name for subject in survey.subjects)}"
    why = "as given" if request.reference else "the most faithful"
    yield f"reference: {reference.export.short_name} ({why})"
    others = (subject.runner for subject in survey.kin[1:] if subject.runner)
    tolerances = {survey.tolerance(reference.runner, own) for own in others if reference.runner}
    for tolerance in sorted(tolerances, key=lambda tolerance: tolerance.precision.rank):
        yield (
            f"tolerances, {tolerance.precision}: score error {tolerance.scores.fine:g}, box error "
            f"{tolerance.boxes.fine:g}, disagreement {tolerance.disagreement.broken:g}, matched "
            f"{tolerance.matched:g}"
        )
    images = len(survey.release.images) or "generated scenes"
    yield f"images: {images}, and {request.fuzz} drawn with seed {request.seed}"


def _runtime(worker: Worker, with_version: bool) -> str:
    name = worker.runtime.name + (f" on {worker.command.command}" if worker.command else "")
    if not with_version:
        return name
    with contextlib.suppress(ArtifactError):  # its exports report this
        worker.start()
        return "{} ({package} {version})".format(name, **worker.facts)
    return f"{name} (not working)"
