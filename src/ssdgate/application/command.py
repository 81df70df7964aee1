"""Runs the user's command, and leaves none of its processes behind.

A supervisor process starts the command in a process group of its own. It ends that group even if
ssdgate itself is killed, which it notices because its pipe closes.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ssdgate.base.process import Parent, PythonChild

MOST_BYTES = 2**26  # of standard output, and of standard error
_KEPT_ERROR_BYTES = 2000
_POLL_SECONDS = 0.02


class Ending(NamedTuple):
    problem: str | None  # why it did not end well, as words that follow "It"
    output: bytes = b""
    errors: str = ""  # the end of its standard error


def run_command(
    words: Sequence[str], folder: Path, environment: Mapping[str, str], seconds: float
) -> Ending:
    """Run a command without a shell, for at most `seconds`."""
    with contextlib.closing(PythonChild(__name__)) as supervisor:
        supervisor.send((words, folder, environment, seconds))
        if isinstance(started := supervisor.receive(), Ending):
            return started
        try:
            ending: Ending = supervisor.receive()
        except BaseException:
            _end_group(started)
            raise
        return ending


def _supervise() -> None:
    groups: list[int] = []
    parent = Parent(clean_up=lambda: [*map(_end_group, groups)])
    words, folder, environment, seconds = parent.receive()
    # Files, because a pipe stays open for as long as any process that the command started.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            parent.send(Ending(f"could not be started ({words[0]}: {reason}). Check the command"))
            return
        try:
            groups.append(process.pid)
            parent.send(process.pid)
            problem = _wait(process, (output, errors), seconds)
        finally:
            _end_group(process.pid)
            process.wait()
            groups.clear()
        output.seek(0)
        errors.seek(max(_size(errors) - _KEPT_ERROR_BYTES, 0))
        tail = errors.read(_KEPT_ERROR_BYTES).decode(errors="replace")
        parent.send(Ending(problem, b"" if problem else output.read(MOST_BYTES), tail))


def _wait(
    process: "subprocess.Popen[bytes]", outputs: Sequence[IO[bytes]], seconds: float
) -> str | None:
    """Wait for the process to end or to exceed a limit, and return what went wrong."""
    deadline = time.monotonic() + seconds
    while True:
        status = process.poll()
        if max(map(_size, outputs)) > MOST_BYTES:
            return f"printed over {MOST_BYTES >> 20} MiB. Give it a score threshold, or less to log"
        if status is not None:
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return f"failed ({how})" if status else None
        if time.monotonic() > deadline:
            return (
                f"did not end in {seconds:g} s. It must exit after the last image. If it needs "
                "longer, set app_seconds in ssdgate.toml"
            )
        time.sleep(_POLL_SECONDS)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _end_group(pid: int) -> None:
    with contextlib.suppress(OSError):  # it has ended already
        if os.name == "nt":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    # Under its own name, so that the parent can unpickle an `Ending`.
    from ssdgate.application import command

    command._supervise()
    os._exit(0)
