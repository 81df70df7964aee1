"""The plugin inside the pytest child of `ssdgate check`: it turns tests into a report."""

import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ssdgate import messages
from ssdgate.errors import UsageError
from ssdgate.findings import Finding
from ssdgate.plugin import FINDINGS, open_session
from ssdgate.report.build import build_report
from ssdgate.request import Request
from ssdgate.survey.survey import Survey


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Reporter())
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    scratch = config.invocation_params.dir
    threading.Thread(target=_end_with_parent, args=(lifeline, scratch), daemon=True).start()


def _end_with_parent(lifeline: int, scratch: Path) -> None:
    """A parent that was killed could not clean up. The workers end when their pipes close."""
    os.read(lifeline, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


class _Reporter:
    def __init__(self) -> None:
        self._findings: dict[Survey, list[Finding]] = defaultdict(list)
        self._answered = 0

    def pytest_ssdgate_requests(self, config: pytest.Config) -> list[Request]:
        return messages.read_requests(config.invocation_params.dir)

    def pytest_ssdgate_progress(self, stage: str, done: int, total: int) -> None:
        _tell(messages.Progress(stage, done, total))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        try:
            open_session(session.config)
        except UsageError as error:
            _tell(messages.Misuse(os.fsencode(str(error)).decode(errors="replace")))
            pytest.exit("misuse")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None]:
        """Count the tests that end with an answer. Any other exception is ssdgate's own error."""
        try:
            yield
        except (pytest.fail.Exception, pytest.skip.Exception):
            self._collect(item)
            raise
        self._collect(item)

    def _collect(self, item: pytest.Function) -> None:
        params: dict[str, Any] = item.callspec.params
        survey = params["ssd_target"][0] if "ssd_target" in params else params["ssd_survey"]
        self._findings[survey] += item.stash.get(FINDINGS, [])
        self._answered += 1
        _tell(messages.Progress("Checking", self._answered, item.session.testscollected))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        completed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if completed and self._answered == session.testscollected:
            surveys = open_session(session.config).surveys
            _tell(messages.Finished([build_report(s, self._findings[s]) for s in surveys]))


def _tell(event: messages.Event) -> None:
    with open(1, "wb", closefd=False) as stream:
        stream.write(messages.MARK + msgspec.json.encode(event) + b"\n")
