"""Runs models in a runtime's worker process, which is replaced whenever a model crashes it."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ssdgate.base.environment import child_environment, install
from ssdgate.base.findings import ModelError, cannot_run, corrupt_file
from ssdgate.base.process import ChildEndedError
from ssdgate.detection.types import Array
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.process import WorkerProcess
from ssdgate.runtimes.refusals import OUT_OF_MEMORY, explain_refusal
from ssdgate.runtimes.runtime import Program, Runtime
from ssdgate.runtimes.worker import Blob, Header

# Far above real use: a cold TensorFlow import on a busy machine has taken 54 s.
# A model gets a quarter of this, and a sixtieth more for each megabyte.
TIMEOUT_SECONDS = 180.0
PROBE_IMAGE = np.ones(1, np.float32)


@dataclass(frozen=True)
class Inference:
    arrays: list[Array]
    seconds: float  # on the worker's clock, so without the pipe


class _RefusedError(Exception):
    def __init__(self, words: str, *, ran_before: bool) -> None:
        super().__init__(words)
        self.ran_before = ran_before


class Worker:
    """Runs one model at a time. Submit work to `executor` to avoid waiting for it."""

    def __init__(
        self,
        runtime: Runtime,
        command: RuntimeCommand | None = None,
        *,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.runtime = runtime
        self.facts: dict[str, str] = {}
        self.command, self._timeout = command, timeout
        self._process: WorkerProcess | None = None
        self._loaded: dict[Program, str] = {}
        self._megabytes: dict[Program, float] = {}
        self._ran: set[object] = set()  # each program, with the kind of input that it ran on
        self.load_seconds: dict[Program, float] = {}
        self.executor = ThreadPoolExecutor(1)
        self._lock = threading.RLock()
        self._unusable: ModelError | None = None
        self._replicas: list[Worker] = []
        self._replica_lock = threading.Lock()

    def run(self, program: Program, image: Array, *, intermediates: bool = False) -> Inference:
        return self.run_each(program, [image], intermediates=intermediates)[0]

    def run_each(
        self,
        program: Program,
        images: Sequence[Array],
        *,
        intermediates: bool = False,
        scaling: Header | None = None,
    ) -> list[Inference]:
        """Run each image. With `scaling`, they are pixels that the worker must normalize."""
        options = {"intermediates": intermediates, "scaling": scaling}
        with self._lock:
            self.start()
            return self._run_or_explain(program, images, options)

    def replica(self, number: int) -> "Worker":
        """Return another process of the same runtime, for another core. Number 0 is this one."""
        with self._replica_lock:
            while len(self._replicas) < number:
                self._replicas.append(Worker(self.runtime, self.command, timeout=self._timeout))
        return self._replicas[number - 1] if number else self

    def start(self) -> None:
        with self._lock:
            if self._process is None:
                self._start()

    def _run_or_explain(
        self, program: Program, images: Sequence[Array], how: Header
    ) -> list[Inference]:
        try:
            return self._run(program, images, how)
        except ChildEndedError as error:
            self._end_process()
            # With a custom command, a hang may be the connection's fault.
            if error.verb is None or (self.command and error.verb == "hangs"):
                raise cannot_run(
                    f"It was not checked: its {self.runtime.name} worker ended ({error}).",
                    fix="Run it again, with enough memory and a steady link to any other machine.",
                ) from error
            message = f"It {error.verb} the {self.runtime.name} runtime ({error})."
            raise corrupt_file(message) from error
        except _RefusedError as error:
            if OUT_OF_MEMORY.search(str(error)):
                self._end_process()  # it would never free what it has allocated
            raise explain_refusal(self.runtime, str(error), ran_before=error.ran_before) from error

    def close(self) -> None:
        self._unusable = cannot_run("The run has ended.")
        self.executor.shutdown(wait=False, cancel_futures=True)
        self._end_process()
        for replica in self._replicas:
            replica.close()

    def _end_process(self) -> None:
        process, self._process = self._process, None
        self._loaded.clear()
        if process:
            process.close()

    def _start(self) -> None:
        if self._unusable:
            raise self._unusable
        command, env = self.command, child_environment()
        if command:
            # These describe this Python, and would mislead another.
            env = {k: v for k, v in env.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        python, folder = (command.words, command.folder) if command else ([sys.executable], None)
        try:
            self._process = WorkerProcess(python, folder, env, self._timeout)
            # A broken installation can import and then crash, which would be blamed on the file.
            self._run(self.runtime.probe, [PROBE_IMAGE], {"intermediates": False, "scaling": None})
        except (ChildEndedError, _RefusedError) as error:
            self._end_process()
            where, fix = "here", install(self.runtime.extra)
            if command:
                where = f"under `{command.command}`"
                fix = "That command must start Python 3.7 or later, with NumPy and the runtime."
            lack = f"there is no working {self.runtime.name} runtime {where}"
            self._unusable = cannot_run(f"It was not checked: {lack} ({error}).", fix=fix)
            raise self._unusable from error

    def _run(self, program: Program, images: Sequence[Array], how: Header) -> list[Inference]:
        name = self._loaded.get(program, str(len(self._loaded)))
        loaded = None
        if program not in self._loaded:
            files = program.files(program.intermediates)
            self._megabytes[program] = sum(map(len, files.values())) / 2**20
            fields = "input", "outputs", "intermediates", "tags", "takes_string", "plain_kernels"
            load = {"do": "load", "model": name, "files": [*files], "adapter": self.runtime.adapter}
            load |= {field: getattr(program, field) for field in (*fields, "scalars")}
            ((loaded, _),) = self._ask(program, [(load, [*files.values()])])
            self._loaded[program] = name
        run = {"do": "run", "model": name, **how}
        requests = [
            (run | {"dtype": x.dtype.str, "shape": x.shape}, [x.data.cast("B")])
            for x in (np.asarray(image, order="C") for image in images)
        ]
        replies = self._ask(program, requests)
        self.facts = replies[-1][0]["facts"]
        if loaded:  # runtimes put off much of their loading until the first image
            self.load_seconds[program] = loaded["seconds"] + replies[0][0]["seconds"]
        return [
            Inference([*map(_as_array, blobs, reply["arrays"])], reply["seconds"])
            for reply, blobs in replies
        ]

    def _ask(
        self, program: Program, requests: Sequence[tuple[Header, Sequence[Blob]]]
    ) -> list[tuple[Header, list[bytes]]]:
        assert self._process
        # Only the probe waits for the runtime's import.
        starting = program is self.runtime.probe
        factor = 1 if starting else 0.25 + self._megabytes[program] / 60
        replies = self._process.ask(requests, self._timeout * factor)
        kinds = [(program, *map(r.get, ("dtype", "shape", "intermediates"))) for r, _ in requests]
        answers = [*zip(kinds, (reply for reply, _ in replies), strict=True)]
        self._ran.update(kind for kind, reply in answers if "arrays" in reply)
        for kind, reply in answers:
            if "error" in reply:
                words = " ".join(reply["error"].split())[:400]
                raise _RefusedError(words, ran_before=kind in self._ran)
        return replies


def _as_array(blob: bytes, form: tuple[str, list[int]]) -> Array:
    return np.frombuffer(blob, form[0]).reshape(form[1])
