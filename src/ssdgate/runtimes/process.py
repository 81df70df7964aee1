"""One worker process: how it starts under any Python command, and how every wait on it ends."""

import contextlib
import math
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from ssdgate.runtimes import worker

# The worker's source comes on standard input, so its host needs no ssdgate and no shared files.
# ssh hands its arguments to a shell and other commands do not, so this must be right both ways.
# Python reads a string, the call and a comment. A shell removes the quotes: 00;exec(input())#
_BOOTSTRAP = '"""0"0""";exec(input())#"'
# `python -c` would import a stray numpy.py from the current folder.
_PRELUDE = "import sys; sys.path[:] = filter(None, sys.path)"
_WATCH_SECONDS = 0.25
# What a process does to itself. SIGKILL comes from outside, as when memory runs out.
_FAULTS = {
    getattr(signal, f"SIG{name}", None) for name in ("SEGV", "ABRT", "FPE", "ILL", "BUS", "TRAP")
}
_WINDOWS_FAULT = 0xC0000000


def _enlarge_pipes(*pipes: IO[bytes]) -> None:
    """So that an image crosses in one go. Only Linux can, and only up to a user's quota."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            for pipe in pipes:
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


class WorkerEndedError(Exception):
    def __init__(self, verb: str | None, detail: str) -> None:
        """`verb` is what the model did to it; None if something else may have ended it."""
        super().__init__(detail)
        self.verb = verb


class WorkerProcess:
    def __init__(
        self, python: Sequence[str], folder: Path | None, env: dict[str, str], timeout: float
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
                raise WorkerEndedError(None, f"{python[0]}: {error.strerror}") from error
            self._resources = stack.pop_all()
        self._resources.enter_context(self._process)
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._replies = self._process.stdin, self._process.stdout

        _enlarge_pipes(self._requests, self._replies)
        self._deadline, self._timed_out, self._closed = math.inf, False, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

        source = Path(worker.__file__).read_text("utf-8")
        with self._within(timeout):
            self._requests.write(f"{_PRELUDE}; exec({source!a})\n".encode())
            self._requests.flush()
            # A login script may print first.
            if not any(line.endswith(worker.GREETING) for line in self._replies):
                raise EOFError

    def ask(
        self, requests: Sequence[tuple[worker.Header, Sequence[worker.Blob]]], timeout: float
    ) -> list[tuple[worker.Header, list[bytes]]]:
        """All are sent first, so that the worker never waits for the next. Each has `timeout`."""
        replies = []
        with self._within(timeout):
            for request, blobs in requests:
                worker.send(self._requests, {**request, "patience": timeout}, blobs)
            self._requests.flush()
            for _ in requests:
                self._deadline = time.monotonic() + timeout
                replies.append(worker.receive(self._replies))
        return replies

    def close(self) -> None:
        self._closed.set()
        self._process.kill()  # it holds nothing worth a clean exit, which takes TensorFlow seconds
        with contextlib.suppress(OSError):
            self._resources.close()

    @contextlib.contextmanager
    def _within(self, timeout: float) -> Iterator[None]:
        self._deadline = time.monotonic() + timeout
        try:
            yield
        except (EOFError, OSError):
            reason = self._exit_reason(status := self._process.wait())
            self.close()
            if self._timed_out:
                raise WorkerEndedError("hangs", f"no answer in {timeout:.0f} s") from None
            # A shell, as behind ssh, reports a signal as 128 more.
            faulted = -status in _FAULTS or status - 128 in _FAULTS or status >= _WINDOWS_FAULT
            raise WorkerEndedError("crashes" if faulted else None, reason) from None
        finally:
            self._deadline = math.inf

    def _watch(self) -> None:
        """Pipes cannot be polled on Windows; killing the worker ends the wait everywhere."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._process.kill()

    def _exit_reason(self, status: int) -> str:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        # After a signal, the last line is usually about something else.
        telling = [line for line in lines[-20:] if status > 0 or "Check failed" in line]
        return "; ".join([str(ending), *(line[:200] for line in telling[-1:])])
