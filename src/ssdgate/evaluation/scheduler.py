"""Runs models in parallel: each worker has a thread, and images are decoded ahead of them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from ssdgate.base.findings import ModelError
from ssdgate.images.picture import Picture
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.preprocessing import resize_image

T = TypeVar("T")
_AHEAD = 3  # chunks of images that are queued for each replica
# Running one model on a chunk of images keeps its weights in the CPU cache.
_CHUNK, _CHUNK_PIXELS = 24, 3_000_000
_MAX_REPLICAS = 4
_PICTURES_FOR_A_REPLICA = 400  # enough to be worth the time that it takes to start


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def replicas_for(subjects: Sequence[ModelSubject], pictures: int) -> int:
    """Return how many processes each runtime gets, leaving one core for this one."""
    workers = {subject.worker for subject in subjects}
    if not workers or any(worker.command for worker in workers):  # whose cores are not known
        return 1
    room = (cores() - 1) // len(workers)
    return max(min(room, pictures // _PICTURES_FOR_A_REPLICA, _MAX_REPLICAS), 1)


def submit(
    subjects: Iterable[ModelSubject], work: Callable[[ModelSubject], T], replica: int = 0
) -> dict[ModelSubject, Future[T | None]]:
    """Queue work for each subject that still runs. An error becomes the subject's problem."""

    def attempt(subject: ModelSubject) -> T | None:
        try:
            return None if subject.problem else work(subject)
        except ModelError as error:
            subject.problem = error
            return None

    readable = (subject for subject in subjects if subject.readable)
    return {s: s.worker.replica(replica).executor.submit(attempt, s) for s in readable}


def collect(futures: dict[ModelSubject, Future[T | None]]) -> dict[ModelSubject, T]:
    """Wait for the results, and leave out the subjects that failed."""
    return {s: result for s, future in futures.items() if (result := future.result()) is not None}


def predict_all(
    subjects: Sequence[ModelSubject], pictures: Iterator[Picture], replicas: int = 1
) -> Iterator[tuple[Picture, dict[ModelSubject, Prediction]]]:
    specs = [subject.spec for subject in subjects]
    turns = count()

    def begin_next() -> tuple[list[Picture], dict[ModelSubject, Future[list[Prediction] | None]]]:
        chunk: list[Picture] = []
        pixels, replica = 0, next(turns) % replicas
        while len(chunk) < _CHUNK and pixels < _CHUNK_PIXELS and (picture := next(pictures, None)):
            # Resizing here caches the result, so that each model's thread need not do it.
            given = [resize_image(spec, picture).size for spec in specs]
            pixels += max([picture.size[0] * picture.size[1], *given])
            chunk.append(picture)
        active = subjects if chunk else ()
        return chunk, submit(active, lambda s: s.predict(chunk, replica=replica), replica)

    with ThreadPoolExecutor(1) as decoder:
        begun = deque(decoder.submit(begin_next) for _ in range(_AHEAD * replicas))
        while (running := begun.popleft().result())[0]:
            predictions = collect(running[1])
            begun.append(decoder.submit(begin_next))
            for number, picture in enumerate(running[0]):
                yield picture, {subject: own[number] for subject, own in predictions.items()}


def in_order(jobs: Iterable[Callable[[], T]], threads: int) -> Iterator[Future[T]]:
    """Yield the futures of the jobs in order, running `threads` of them at once."""
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[T]] = deque()
        for job in jobs:
            begun.append(pool.submit(job))
            if len(begun) > threads:
                yield begun.popleft()
        yield from begun
