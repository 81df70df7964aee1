"""One worker process: how it starts under any Python command, and how every wait on it ends."""

import contextlib
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from ssdgate.runtimes import worker

# The worker's source comes on standard input, so its host needs no ssdgate and no shared files.
# ssh hands its arguments to a shell and other commands do not, so this must be right both ways.
# Python reads a string, the call and a comment. A shell removes the quotes: 00;exec(input())#
_BOOTSTRAP = '"""0"0""";exec(input())#"'
# `python -c` would import a stray numpy.py from the current folder.
_PRELUDE = "import sys; sys.path[:] = filter(None, sys.path)"


class WorkerEndedError(Exception):
    def __init__(self, verb: str, detail: str) -> None:
        super().__init__(detail)
        self.verb = verb


class WorkerProcess:
    def __init__(
        self, python: Sequence[str], folder: Path | None, env: dict[str, str], patience: float
    ) -> None:
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile())
            try:
                self._process = subprocess.Popen(
                    [*python, "-c", _BOOTSTRAP],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    cwd=folder,
                    env=env,
                )
            except OSError as error:
                raise WorkerEndedError("lacks", f"{python[0]}: {error.strerror}") from error
            self._resources = stack.pop_all()
        self._resources.enter_context(self._process)
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._replies = self._process.stdin, self._process.stdout

        source = Path(worker.__file__).read_text("utf-8")
        with self._bounded(patience):
            self._requests.write(f"{_PRELUDE}; exec({source!a})\n".encode())
            self._requests.flush()
            # A login script may print first.
            if not any(line.endswith(worker.GREETING) for line in self._replies):
                raise EOFError

    def ask(
        self, request: worker.Header, blobs: Sequence[bytes], patience: float
    ) -> tuple[worker.Header, list[bytes]]:
        with self._bounded(patience):
            worker.send(self._requests, {**request, "patience": patience}, blobs)
            return worker.receive(self._replies)

    def close(self) -> None:
        self._process.kill()  # it holds nothing worth a clean exit, which takes TensorFlow seconds
        with contextlib.suppress(OSError):
            self._resources.close()

    @contextlib.contextmanager
    def _bounded(self, patience: float) -> Iterator[None]:
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            self._process.kill()

        # Pipes cannot be polled on Windows; killing the worker ends the wait everywhere.
        watchdog = threading.Timer(patience, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        except (EOFError, OSError):
            obituary = self._obituary(self._process.wait())
            self.close()
            if timed_out.is_set():
                raise WorkerEndedError("hangs", f"no answer in {patience:.0f} s") from None
            raise WorkerEndedError("crashes", obituary) from None
        finally:
            watchdog.cancel()

    def _obituary(self, status: int) -> str:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        # After a signal, the last line is usually about something else.
        telling = [line for line in lines[-20:] if status > 0 or "Check failed" in line]
        return "; ".join([str(ending), *(line[:200] for line in telling[-1:])])
