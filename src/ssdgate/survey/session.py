"""The releases of one pytest run, and the workers they share."""

from collections.abc import Iterable

from ssdgate.release.opening import open_release
from ssdgate.release.request import Request, RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.survey.survey import Survey


class Session:
    def __init__(self, requests: Iterable[Request]) -> None:
        self._workers: dict[tuple[str, RuntimeCommand | None], Worker] = {}
        self.surveys = [Survey(open_release(request), self._worker) for request in requests]

    def _worker(self, runtime: str, command: RuntimeCommand | None) -> Worker:
        if (runtime, command) not in self._workers:
            self._workers[runtime, command] = Worker(runtime, command)
        return self._workers[runtime, command]

    def warm_up(self) -> None:
        """Import the runtimes while pytest collects. A failure shows when a model needs one."""
        for worker in self._workers.values():
            worker.lane.submit(worker.start)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
