"""Runs the suites in a pytest child that nothing in the user's environment can influence."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ssdgate.base import bundle
from ssdgate.base.errors import InternalError, UsageError
from ssdgate.base.process import ChildEndedError, PythonChild
from ssdgate.release.request import Request, Task
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit

# By default an empty parameter set is skipped, which would pass an empty release.
_PYTEST_INI = """[pytest]
empty_parameter_set_mark = fail_at_collect
junit_suite_name = ssdgate
"""
_PLUGINS = (
    "ssdgate.plugin",
    "pytest_benchmark.plugin",
    "no:cacheprovider",
    "no:unraisableexception",  # it collects garbage five times at the end
)
_EXIT_SECONDS = 10


class Progress(NamedTuple):
    stage: str
    done: int = 0
    total: int = 0  # 0 if it is unknown


OnProgress = Callable[[Progress], object]


class PartialReport(Report, frozen=True, kw_only=True):
    """A report without fuzzing and latency, which were skipped because a repair comes first."""


@dataclass(frozen=True)
class Results:
    reports: list[Report]  # one for each request
    exhibits: list[Exhibit]
    junit: bytes = b""
    log: str = ""  # pytest's own output, of this run and of the runner's earlier ones


class SuiteRunner:
    """One pytest child, which keeps its workers and their loaded models from run to run."""

    def __init__(self, scratch: Path, on_progress: OnProgress | None) -> None:
        self.scratch = scratch  # the child removes it if this process is killed
        self.on_progress = on_progress or (lambda progress: None)
        self._child: PythonChild | None = None

    def warm_up(self, request: Request) -> None:
        """Start the child and this request's runtimes, which then load while the caller works."""
        self._child = self._child or self._start()
        self._child.send(Task(request))

    def run(self, requests: Sequence[Request | Task]) -> Results:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            self._child = child = self._child or self._start()
            try:
                child.send([replace(Task.of(r), scratch=Path(folder)) for r in requests])
                while isinstance(reply := child.receive(), Progress):
                    self.on_progress(reply)
            except BaseException as error:
                self._child = None
                child.close()  # its workers end when their pipes close
                if isinstance(error, ChildEndedError):
                    raise InternalError(f"pytest ended early:\n{error.log[-6000:]}") from error
                raise
        if isinstance(reply, UsageError):
            raise reply
        assert isinstance(reply, Results)
        return replace(reply, junit=(self.scratch / "junit.xml").read_bytes(), log=child.log())

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with contextlib.closing(child), contextlib.suppress(ChildEndedError):
                child.send(None)  # it then ends its workers, and waits for them
                child.wait(_EXIT_SECONDS)

    def _start(self) -> PythonChild:
        (self.scratch / "pytest.ini").write_text(_PYTEST_INI)
        return PythonChild(
            "ssdgate.plugin.child_main",
            str(bundle.SUITES),
            f"--config-file={self.scratch / 'pytest.ini'}",
            f"--rootdir={bundle.SUITES}",
            f"--confcutdir={bundle.SUITES}",
            "--noconftest",
            "--import-mode=importlib",
            "--assert=plain",  # or pytest would recompile Hypothesis on every run
            *(argument for plugin in _PLUGINS for argument in ("-p", plugin)),
            f"--junitxml={self.scratch / 'junit.xml'}",
            *("--capture=no", "--quiet", "--tb=short", "--disable-warnings", "--benchmark-quiet"),
            folder=self.scratch,
        )


@contextlib.contextmanager
def open_runner(on_progress: OnProgress | None = None) -> Iterator[SuiteRunner]:
    with (
        tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch,
        contextlib.closing(SuiteRunner(Path(scratch), on_progress)) as runner,
    ):
        yield runner


def run_suites(
    requests: Sequence[Request | Task], on_progress: OnProgress | None = None
) -> Results:
    with open_runner(on_progress) as runner:
        return runner.run(requests)
