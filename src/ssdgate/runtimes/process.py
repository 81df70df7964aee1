"""Starts a runtime's worker under any Python command, and sends it requests."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from ssdgate.base.process import ChildProcess
from ssdgate.runtimes import worker

# The worker's source comes on standard input, so its host needs no ssdgate and no shared files.
# ssh hands its arguments to a shell and other commands do not, so this must be right both ways.
# Python reads a string, the call and a comment. A shell removes the quotes: 00;exec(input())#
_BOOTSTRAP = '"""0"0""";exec(input())#"'
# `python -c` would import a stray numpy.py from the current folder.
_PRELUDE = "import sys; sys.path[:] = filter(None, sys.path)"


class WorkerProcess(ChildProcess):
    def __init__(
        self, python: Sequence[str], folder: Path | None, env: dict[str, str], timeout: float
    ) -> None:
        super().__init__([*python, "-c", _BOOTSTRAP], folder, env)
        if sys.platform == "linux":
            import fcntl

            # Larger pipes let an image cross in one write. This fails beyond the user's quota.
            with contextlib.suppress(OSError):
                for pipe in (self._stdin, self._stdout):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)
        source = Path(worker.__file__).read_text("utf-8")
        with self.within(timeout):
            self._stdin.write(f"{_PRELUDE}; exec({source!a})\n".encode())
            self._stdin.flush()
            self._await_greeting(worker.GREETING)

    def ask(
        self, requests: Sequence[tuple[worker.Header, Sequence[worker.Blob]]], timeout: float
    ) -> list[tuple[worker.Header, list[bytes]]]:
        """Return the reply to each request. The timeout applies to each reply."""
        with self.within(timeout):  # all are sent first, so that the worker never waits
            for request, blobs in requests:
                worker.send(self._stdin, {**request, "timeout": timeout}, blobs)
            self._stdin.flush()
        replies = []
        for _ in requests:
            with self.within(timeout):
                replies.append(worker.receive(self._stdout))
        return replies
