"""Starts a child process, waits for it with a time limit, and ends it."""

import contextlib
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from ssdgate.base.environment import child_environment

_GREETING = b"ssdgate child ready\n"
_WATCH_SECONDS = 0.25
# The signals that a process causes itself. SIGKILL comes from outside, as when memory runs out.
_CRASH_SIGNALS = {
    getattr(signal, f"SIG{name}", None) for name in ("SEGV", "ABRT", "FPE", "ILL", "BUS", "TRAP")
}
_WINDOWS_CRASH = 0xC0000000


class ChildEndedError(Exception):
    """A child did not start, or ended before it answered."""

    def __init__(self, reason: str, verb: str | None = None, log: str = "") -> None:
        super().__init__(reason)
        self.verb = verb  # "hangs" or "crashes"; None if something else may have ended it
        self.log = log


class ChildProcess:
    """A process with a pipe in each direction, whose standard error goes to a log."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    cwd=folder,
                    env=env or child_environment(),
                )
            except OSError as error:
                raise ChildEndedError(f"{command[0]}: {error.strerror}") from error
            self._resources = stack.pop_all()
        self._resources.enter_context(self._process)
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._deadline, self._timed_out, self._closed = math.inf, False, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def within(self, timeout: float) -> Iterator[None]:
        """Raise `ChildEndedError` if the child ends in this block, or the block takes too long."""
        self._deadline = time.monotonic() + timeout
        try:
            yield
        except (EOFError, OSError):
            status, log = self._process.wait(), self.log()
            self.close()
            if self._timed_out:
                raise ChildEndedError(f"no answer in {timeout:.0f} s", "hangs", log) from None
            # A shell, as behind ssh, reports a signal as its number plus 128.
            crashed = {-status, status - 128} & _CRASH_SIGNALS or status >= _WINDOWS_CRASH
            verb = "crashes" if crashed else None
            raise ChildEndedError(_exit_reason(status, log), verb, log) from None
        finally:
            self._deadline = math.inf

    def wait(self, timeout: float = math.inf) -> tuple[int, bytes]:
        """Wait for the child to end, and return its exit status and the rest of its output."""
        with self.within(timeout):
            output = self._stdout.read()
            return self._process.wait(), output

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def close(self) -> None:
        self._closed.set()
        self._process.kill()  # a clean exit takes TensorFlow seconds, and saves nothing
        with contextlib.suppress(OSError):
            self._resources.close()

    def _await_greeting(self, greeting: bytes) -> None:
        # A login script or a sitecustomize.py may print first.
        if not any(line.endswith(greeting) for line in self._stdout):
            raise EOFError

    def _watch(self) -> None:
        # Pipes cannot be polled on Windows, but killing the child ends the wait on every system.
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._process.kill()


class PythonChild(ChildProcess):
    """A module of ssdgate that runs under this Python, and talks to us through a `Parent`."""

    def __init__(self, module: str, *arguments: str, folder: Path | None = None) -> None:
        super().__init__([sys.executable, "-P", "-m", module, *arguments], folder)
        self._has_greeted = False

    def send(self, message: object, timeout: float = math.inf) -> None:
        with self.within(timeout):
            _write(self._stdin, message)

    def receive(self, timeout: float = math.inf) -> Any:
        with self.within(timeout):
            if not self._has_greeted:
                self._await_greeting(_GREETING)
                self._has_greeted = True
            return pickle.loads(_read(self._stdout))


class Parent:
    """The child's end of a `PythonChild`. It ends this process as soon as the parent is gone."""

    def __init__(self, clean_up: Callable[[], object] = lambda: None) -> None:
        # Libraries print from C++ too, so the replies move off descriptor 1. On Windows, a read
        # that waits on descriptor 0 stops libraries from loading.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._replies.write(_GREETING)
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._clean_up = clean_up
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self) -> Any:
        return pickle.loads(self._inbox.get())

    def send(self, message: object) -> None:
        try:
            _write(self._replies, message)
        except OSError:
            self.exit()

    def _listen(self) -> None:
        try:
            while True:
                self._inbox.put(_read(self._requests))
        finally:
            self.exit()

    def exit(self) -> None:
        """Clean up, and end this process without waiting for its threads."""
        self._clean_up()
        os._exit(1)


def _write(stream: IO[bytes], message: object) -> None:
    content = pickle.dumps(message)
    stream.writelines([len(content).to_bytes(8), content])
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(8))
    if not size or len(content := stream.read(size)) < size:
        raise EOFError
    return content


def _exit_reason(status: int, log: str) -> str:
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    # After a signal, the last line of the log is usually about something else.
    lines = [
        line for line in log.strip().splitlines()[-20:] if status > 0 or "Check failed" in line
    ]
    return "; ".join([str(ending), *(line[:200] for line in lines[-1:])])
