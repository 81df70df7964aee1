"""The releases of one pytest run, and the workers they share."""

from collections.abc import Iterable

from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.release.opening import open_release
from ssdgate.release.request import Request, Task
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.runtime import Runtime

Workers = dict[tuple[Runtime, RuntimeCommand | None], Worker]


class Session:
    def __init__(self, requests: Iterable[Request | Task], workers: Workers | None = None) -> None:
        """`workers` are already running. The session adds what it lacks, and ends the unused."""
        self.workers = {} if workers is None else workers
        self._opened: dict[Case, Evaluation] = {}
        self._unused = {*self.workers}
        # The number of each evaluation's request. A request with unrelated models has several.
        self.numbers = {
            evaluation: number
            for number, request in enumerate(requests)
            for evaluation in self.open(request)
        }
        self.evaluations = [*self.numbers]
        while self._unused:
            self.workers.pop(self._unused.pop()).close()

    def open(self, request: Request | Task) -> list[Evaluation]:
        opened = [Evaluation(part, self._worker) for part in open_release(request).parts]
        self._opened |= {case: each for each in opened for case in each.cases}
        return opened

    def prepare(self, case: Case) -> None:
        """Load a case's model, with its reference and any export whose anchors it needs."""
        self._opened[case].prepare([case])

    def run(self, case: Case) -> None:
        """Measure a case and the others of its network."""
        self._opened[case].run(case.same_network)

    def _worker(self, runtime: Runtime, command: RuntimeCommand | None) -> Worker:
        self._unused.discard((runtime, command))
        if (runtime, command) not in self.workers:
            self.workers[runtime, command] = Worker(runtime, command)
        return self.workers[runtime, command]

    def warm_up(self) -> None:
        """Start the workers in the background. A failure is raised when a model needs one."""
        for worker in self.workers.values():
            worker.executor.submit(worker.start)

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
