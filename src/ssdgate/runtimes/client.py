"""The owner of one worker process: starts it, bounds every wait and replaces it when it dies."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.detection.types import Array
from ssdgate.environment import child_environment
from ssdgate.findings import ArtifactError, cannot_run, corrupt_file
from ssdgate.formats.artifact import Program
from ssdgate.runtimes import worker
from ssdgate.runtimes.probes import PROBE_IMAGE, PROBES

# Far above real use: a cold TensorFlow import on a busy machine has taken 54 s.
PATIENCE_SECONDS = 180.0
_EXTRAS = {"tensorflow": "tensorflow", "tflite": "litert", "openvino": "openvino"}


@dataclass(frozen=True)
class Inference:
    arrays: list[Array]
    seconds: float  # on the worker's clock, so without the pipe


class Worker:
    """Not thread-safe: one thread drives one worker."""

    def __init__(self, runtime: str, *, patience: float = PATIENCE_SECONDS) -> None:
        self.runtime = runtime
        self.patience = patience
        self.facts: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._loaded: set[Program] = set()
        self._unusable: ArtifactError | None = None

    def run(self, program: Program, image: Array, *, tapped: bool = False) -> Inference:
        if self._process is None:
            self._start()
        name = str(id(program))
        if program not in self._loaded:
            files = program.files()
            spec = {
                "input": program.input,
                "outputs": program.outputs,
                "taps": program.taps,
                "tags": program.tags,
            }
            self._ask({"do": "load", "model": name, "files": [*files], **spec}, [*files.values()])
            self._loaded.add(program)
        feed = {"dtype": image.dtype.str, "shape": image.shape, "tapped": tapped}
        reply, blobs = self._ask({"do": "run", "model": name, **feed}, [image.tobytes()])
        self.facts = reply["facts"]
        arrays = [
            np.frombuffer(blob, dtype).reshape(shape)
            for blob, (dtype, shape) in zip(blobs, reply["arrays"], strict=True)
        ]
        return Inference(arrays, reply["seconds"])

    def close(self) -> None:
        process, self._process = self._process, None
        self._loaded.clear()
        if process is not None:
            process.kill()  # it holds nothing worth a clean exit, which takes TensorFlow a second
            with contextlib.suppress(OSError), process, self._log:
                pass

    def _start(self) -> None:
        if self._unusable:
            raise self._unusable
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__, self.runtime],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=child_environment(),
        )
        try:
            # A broken installation can import well and crash later, which would accuse the file.
            self.run(PROBES[self.runtime], PROBE_IMAGE)
        except ArtifactError as error:
            self.close()
            self._unusable = cannot_run(
                f"It was not checked: no working {self.runtime} runtime here ({error.__cause__}).",
                fix=f"Install ssdgate with its '{_EXTRAS[self.runtime]}' extra: "
                f"pip install '.[{_EXTRAS[self.runtime]}]' in its checkout.",
            )
            raise self._unusable from None

    def _ask(
        self, request: worker.Header, blobs: Sequence[bytes]
    ) -> tuple[worker.Header, list[bytes]]:
        process = self._process
        assert process and process.stdin and process.stdout  # noqa: PT018
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            process.kill()

        # Pipes cannot be polled on Windows; killing the worker ends the wait everywhere.
        watchdog = threading.Timer(self.patience, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            worker.send(process.stdin, request, blobs)
            reply, blobs = worker.receive(process.stdout)
        except (EOFError, OSError):
            status = process.wait()
            if timed_out.is_set():
                verb, detail = "hangs", f"no answer in {self.patience:g} s"
            else:
                verb, detail = "crashes", self._obituary(status)
            self.close()
            raise corrupt_file(
                f"It {verb} the {self.runtime} runtime ({detail})."
            ) from RuntimeError(detail)
        finally:
            watchdog.cancel()
        if "error" in reply:
            complaint = " ".join(reply["error"].split())[:400]
            raise ArtifactError(
                f"The {self.runtime} runtime refuses it: {complaint}",
                fix="Export it again; if a newer toolchain made it, upgrade the runtime.",
            ) from RuntimeError(complaint)
        return reply, blobs

    def _obituary(self, status: int) -> str:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        fatal = [line for line in lines[-20:] if "Error" in line or "Check failed" in line]
        return "; ".join([str(ending), *(line[:200] for line in fatal[-1:])])
