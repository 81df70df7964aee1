"""The pytest child. It runs the suites on each list of tasks that its parent sends.

Its first message may be a single task, which only says which runtimes to start.
"""

import contextlib
import gc
import os
import shutil
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import files_under
from ssdgate.base.process import Parent
from ssdgate.release.request import Task

if TYPE_CHECKING:
    from ssdgate.evaluation.session import Workers


def serve(parent: Parent) -> None:
    gc.disable()  # it would only slow the imports down
    tasks = parent.receive()
    is_warm_up = isinstance(tasks, Task)
    # Start the workers now, so that they import their runtimes while we import our modules.
    workers = _start_workers([tasks] if is_warm_up else tasks)
    from ssdgate.plugin.reporter import run_pytest

    gc.freeze()
    gc.enable()
    # The threads that supply the workers must not wait long for the thread that computes.
    sys.setswitchinterval(0.0005)
    tasks = parent.receive() if is_warm_up else tasks
    while tasks is not None:
        try:
            parent.send(run_pytest(sys.argv[1:], tasks, workers, parent))
        except UsageError as error:
            parent.send(UsageError(os.fsencode(str(error)).decode(errors="replace")))
        tasks = parent.receive()
    for worker in workers.values():
        worker.close()


def _start_workers(tasks: list[Task]) -> "Workers":
    """Start the runtimes that the file suffixes suggest. The session ends any that are unused."""
    from ssdgate.formats.registry import FORMATS
    from ssdgate.runtimes.client import Worker
    from ssdgate.runtimes.registry import runtimes_for

    suffixes = {file.suffix for task in tasks if not task.request.runtimes for file in _files(task)}
    runtimes = {r for f in FORMATS if f.suffix in suffixes for r in runtimes_for(f.format)[:1]}
    workers: Workers = {(runtime, None): Worker(runtime) for runtime in runtimes}
    for worker in workers.values():
        worker.executor.submit(worker.start)
    return workers


def _files(task: Task) -> Iterator[Path]:
    for root in filter(None, (*task.request.paths, task.request.reference)):
        with contextlib.suppress(UsageError, OSError):  # the session reports it
            yield from files_under(task.locate(root))


if __name__ == "__main__":
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # A parent that is killed cannot remove the scratch folder, in which this process runs.
    to_parent = Parent(clean_up=partial(shutil.rmtree, Path.cwd(), ignore_errors=True))
    try:
        serve(to_parent)
    except BaseException:
        traceback.print_exc()
        to_parent.exit()
    os._exit(0)
