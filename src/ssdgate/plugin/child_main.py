"""The child of `ssdgate check`: pytest, with a head start for the runtimes that it will need."""

import contextlib
import gc
import os
import sys
from pathlib import Path


def main() -> None:
    gc.disable()  # it would only slow the imports down
    _start_workers()
    import pytest

    import ssdgate.checks  # noqa: F401

    gc.freeze()
    gc.enable()
    status = pytest.main(sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # the parent removes all that it wrote, and the workers are closed


def _start_workers() -> None:
    """By names alone. A wrong guess costs only a process, which the session ends."""
    from ssdgate.base.errors import UsageError
    from ssdgate.base.paths import files_under
    from ssdgate.formats.registry import FORMATS
    from ssdgate.gate.messages import read_requests
    from ssdgate.runtimes.client import STARTED_EARLY, Worker

    suffixes: set[str] = set()
    for task in (task for task in read_requests(Path.cwd()) if not task.request.runtimes):
        for root in filter(None, (*task.request.paths, task.request.reference)):
            with contextlib.suppress(UsageError, OSError):  # the session reports it
                suffixes |= {file.suffix for file in files_under(task.locate(root))}
    for runtime in {b.runtime for b in FORMATS if b.runtime and b.suffix in suffixes}:
        worker = STARTED_EARLY[runtime] = Worker(runtime)
        worker.lane.submit(worker.start)


if __name__ == "__main__":
    main()
