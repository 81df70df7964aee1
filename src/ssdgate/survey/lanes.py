"""Keeps every worker busy: each has a thread, and pictures are decoded ahead of them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ssdgate.base.findings import ArtifactError
from ssdgate.images.picture import Picture
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

T = TypeVar("T")

_AHEAD = 3


def submit(
    subjects: Iterable[Subject], work: Callable[[Runner], T]
) -> dict[Subject, Future[T | None]]:
    def attempt(subject: Subject, runner: Runner) -> T | None:
        try:
            return None if subject.problem else work(runner)
        except ArtifactError as error:
            subject.problem = error
            return None

    return {s: s.runner.worker.lane.submit(attempt, s, s.runner) for s in subjects if s.runner}


def collect(futures: dict[Subject, Future[T | None]]) -> dict[Subject, T]:
    """Of the subjects that still run."""
    return {s: result for s, future in futures.items() if (result := future.result()) is not None}


def read_all(
    subjects: Sequence[Subject], pictures: Iterator[Picture]
) -> Iterator[tuple[Picture, dict[Subject, Reading]]]:
    contracts = [subject.runner.contract for subject in subjects if subject.runner]

    def begin_next() -> tuple[Picture, dict[Subject, Future[Reading | None]]] | None:
        if (picture := next(pictures, None)) is None:
            return None
        for contract in contracts:  # once, here, and not in every lane
            contract.fitted(picture)
        return picture, submit(subjects, lambda runner: runner.read(picture))

    with ThreadPoolExecutor(1) as decoder:
        begun = deque(decoder.submit(begin_next) for _ in range(_AHEAD))
        while running := begun.popleft().result():
            begun.append(decoder.submit(begin_next))
            yield running[0], collect(running[1])
