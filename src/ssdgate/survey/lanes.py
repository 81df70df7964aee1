"""Keeps every core busy: each worker has a thread, and pictures are decoded ahead of them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from ssdgate.base.findings import ArtifactError
from ssdgate.images.picture import Picture
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner
from ssdgate.survey.subject import Subject

T = TypeVar("T")
_AHEAD = 3  # runs of pictures, for each replica
# A worker that keeps to one model for a few pictures finds its weights still in the cache.
_RUN, _RUN_PIXELS = 8, 3_000_000
_MOST_REPLICAS = 4
_PICTURES_FOR_A_REPLICA = 400  # which repay the seconds that it takes to start


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def replicas_for(subjects: Sequence[Subject], pictures: int) -> int:
    """How many processes each runtime gets. One core is left to this one."""
    workers = {subject.runner.worker for subject in subjects if subject.runner}
    if not workers or any(worker.command for worker in workers):  # whose cores are not known
        return 1
    room = (cores() - 1) // len(workers)
    return max(min(room, pictures // _PICTURES_FOR_A_REPLICA, _MOST_REPLICAS), 1)


def submit(
    subjects: Iterable[Subject], work: Callable[[Runner], T], replica: int = 0
) -> dict[Subject, Future[T | None]]:
    def attempt(subject: Subject, runner: Runner) -> T | None:
        try:
            return None if subject.problem else work(runner)
        except ArtifactError as error:
            subject.problem = error
            return None

    runners = ((subject, subject.runner) for subject in subjects if subject.runner)
    return {
        s: runner.worker.replica(replica).lane.submit(attempt, s, runner) for s, runner in runners
    }


def collect(futures: dict[Subject, Future[T | None]]) -> dict[Subject, T]:
    """Of the subjects that still run."""
    return {s: result for s, future in futures.items() if (result := future.result()) is not None}


def read_all(
    subjects: Sequence[Subject], pictures: Iterator[Picture], replicas: int = 1
) -> Iterator[tuple[Picture, dict[Subject, Reading]]]:
    contracts = [subject.runner.contract for subject in subjects if subject.runner]
    turns = count()

    def begin_next() -> tuple[list[Picture], dict[Subject, Future[list[Reading] | None]]]:
        run: list[Picture] = []
        pixels, replica = 0, next(turns) % replicas
        while len(run) < _RUN and pixels < _RUN_PIXELS and (picture := next(pictures, None)):
            fed = [contract.fitted(picture).size for contract in contracts]  # not in every lane
            pixels += max([picture.size[0] * picture.size[1], *fed])
            run.append(picture)
        reading = submit(
            subjects if run else (), lambda r: r.read_each(run, replica=replica), replica
        )
        return run, reading

    with ThreadPoolExecutor(1) as decoder:
        begun = deque(decoder.submit(begin_next) for _ in range(_AHEAD * replicas))
        while (running := begun.popleft().result())[0]:
            readings = collect(running[1])
            begun.append(decoder.submit(begin_next))
            for number, picture in enumerate(running[0]):
                yield picture, {subject: own[number] for subject, own in readings.items()}


def in_order(jobs: Iterable[Callable[[], T]], threads: int) -> Iterator[Future[T]]:
    """With so many of them under way at once."""
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[T]] = deque()
        for job in jobs:
            begun.append(pool.submit(job))
            if len(begun) > threads:
                yield begun.popleft()
        yield from begun
