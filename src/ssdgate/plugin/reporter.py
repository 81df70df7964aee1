"""The plugin inside the pytest child of `ssdgate check`: it turns tests into a report."""

import os
import shutil
import sys
import threading
from pathlib import Path

import msgspec
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.checks.search import warm_up_hypothesis
from ssdgate.gate import messages
from ssdgate.plugin.merging import ANSWERED, MERGER
from ssdgate.plugin.running import open_session
from ssdgate.release.request import Task


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Reporter())
    # The threads that feed the workers must not wait long for the one that does the sums.
    sys.setswitchinterval(0.0005)
    parent_pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    scratch = config.invocation_params.dir
    threading.Thread(target=_end_with_parent, args=(parent_pipe, scratch), daemon=True).start()


def _end_with_parent(parent_pipe: int, scratch: Path) -> None:
    """A parent that was killed could not clean up. The workers end when their pipes close."""
    os.read(parent_pipe, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


class _Reporter:
    def __init__(self) -> None:
        self._answered = 0

    def pytest_ssdgate_requests(self, config: pytest.Config) -> list[Task]:
        return messages.read_requests(config.invocation_params.dir)

    def pytest_ssdgate_progress(self, stage: str, done: int, total: int) -> None:
        _tell(messages.Progress(stage, done, total))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        try:
            open_session(session.config).warm_up()
        except UsageError as error:
            _tell(messages.Misuse(os.fsencode(str(error)).decode(errors="replace")))
            pytest.exit("misuse")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(
            evaluation.release.request.fuzz
            for evaluation in open_session(session.config).evaluations
        ):
            warm_up_hypothesis()

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # A test that ends with no answer met an error of ssdgate's own.
        self._answered += ANSWERED in item.stash
        _tell(messages.Progress("Checking", self._answered, item.session.testscollected))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        completed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if completed and self._answered == session.testscollected:
            releases = [m for _, m in sorted(session.config.stash[MERGER].releases.items())]
            exhibits = [exhibit for merged in releases for exhibit in merged.exhibits()]
            _tell(messages.Finished([merged.report() for merged in releases], exhibits))


def _tell(event: messages.Event) -> None:
    with open(1, "wb", closefd=False) as stream:
        stream.write(messages.MARK + msgspec.json.encode(event) + b"\n")
