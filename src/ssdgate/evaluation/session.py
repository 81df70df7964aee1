"""The releases of one pytest run, and the workers they share."""

from collections.abc import Iterable

from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.formats.model_file import Runtime
from ssdgate.release.opening import open_release
from ssdgate.release.request import Request, RuntimeCommand, Task
from ssdgate.runtimes.client import STARTED_EARLY, Worker


class Session:
    def __init__(self, requests: Iterable[Request | Task]) -> None:
        self.workers: dict[tuple[Runtime, RuntimeCommand | None], Worker] = {}
        # Of the request that each survey answers, since unrelated models get one each.
        self.numbers = {
            evaluation: number
            for number, request in enumerate(requests)
            for evaluation in self.open(request)
        }
        self.evaluations = [*self.numbers]
        while STARTED_EARLY:
            STARTED_EARLY.popitem()[1].close()

    def open(self, request: Request | Task) -> list[Evaluation]:
        return [Evaluation(part, self._worker) for part in open_release(request).parts]

    def _worker(self, runtime: Runtime, command: RuntimeCommand | None) -> Worker:
        if (runtime, command) not in self.workers:
            early = None if command else STARTED_EARLY.pop(runtime, None)
            self.workers[runtime, command] = early or Worker(runtime, command)
        return self.workers[runtime, command]

    def warm_up(self) -> None:
        """Import the runtimes while pytest collects. A failure shows when a model needs one."""
        for worker in self.workers.values():
            worker.lane.submit(worker.start)

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
