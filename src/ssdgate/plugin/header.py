"""The header of a pytest run: exports, reference, tolerances, images, seed and runtimes."""

import contextlib
from collections.abc import Iterator

from ssdgate.base.findings import ModelError
from ssdgate.base.wording import printable
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.evaluation.session import Session
from ssdgate.runtimes.client import Worker


def header(session: Session, *, with_versions: bool) -> list[str]:
    if with_versions:
        session.warm_up()
    lines = [line for evaluation in session.evaluations for line in _release(evaluation)]
    runtimes = (_runtime(worker, with_versions) for worker in session.workers.values())
    lines.append(f"runtimes: {', '.join(runtimes) or 'none'}")
    return [printable(f"ssdgate {line}") for line in lines]


def _release(evaluation: Evaluation) -> Iterator[str]:
    request, reference = evaluation.release.request, evaluation.same_network[0]
    yield f"exports: {', '.join(case.export.short_name for case in evaluation.cases)}"
    why = "as given" if request.reference else "the most faithful"
    yield f"reference: {reference.export.short_name} ({why})"
    others = (case for case in evaluation.same_network[1:] if case.subject.readable)
    compared = others if reference.subject.readable else ()
    tolerances = {case.tolerance_with(reference.subject) for case in compared}
    for tolerance in sorted(tolerances, key=lambda tolerance: tolerance.precision.rank):
        yield (
            f"tolerances, {tolerance.precision}: score error {tolerance.scores.fine:g}, box error "
            f"{tolerance.boxes.fine:g}, disagreement {tolerance.disagreement.broken:g}, matched "
            f"{tolerance.matched:g}"
        )
    images = len(evaluation.release.images) or "generated scenes"
    yield f"images: {images}, and {request.fuzz} drawn with seed {request.seed}"


def _runtime(worker: Worker, with_version: bool) -> str:
    name = worker.runtime.name + (f" on {worker.command.command}" if worker.command else "")
    if not with_version:
        return name
    with contextlib.suppress(ModelError):  # the tests of its exports report this
        worker.start()
        return "{} ({package} {version})".format(name, **worker.facts)
    return f"{name} (not working)"
