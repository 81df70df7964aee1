"""Keeps every worker busy: each has a thread, and pictures are decoded ahead of them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ssdgate.base.findings import ArtifactError
from ssdgate.images.picture import Picture
from ssdgate.survey.measurements import Observed
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner

T = TypeVar("T")

_AHEAD = 3


def submit(
    targets: Iterable[Observed], work: Callable[[Runner], T]
) -> dict[Observed, Future[T | None]]:
    def attempt(observed: Observed, runner: Runner) -> T | None:
        try:
            return None if observed.problem else work(runner)
        except ArtifactError as error:
            observed.problem = error
            return None

    return {o: o.runner.worker.lane.submit(attempt, o, o.runner) for o in targets if o.runner}


def collect(futures: dict[Observed, Future[T | None]]) -> dict[Observed, T]:
    """Of the targets that still run."""
    return {o: result for o, future in futures.items() if (result := future.result()) is not None}


def read_all(
    targets: Sequence[Observed], pictures: Iterator[Picture]
) -> Iterator[tuple[Picture, dict[Observed, Reading]]]:
    contracts = [observed.runner.contract for observed in targets if observed.runner]

    def begin_next() -> tuple[Picture, dict[Observed, Future[Reading | None]]] | None:
        if (picture := next(pictures, None)) is None:
            return None
        for contract in contracts:  # once, here, and not in every lane
            picture.fitted(contract.size.value, contract.resize.value)
        return picture, submit(targets, lambda runner: runner.read(picture))

    with ThreadPoolExecutor(1) as decoder:
        begun = deque(decoder.submit(begin_next) for _ in range(_AHEAD))
        while running := begun.popleft().result():
            begun.append(decoder.submit(begin_next))
            yield running[0], collect(running[1])
