"""Runs pytest inside the child, and turns the tests' answers into reports."""

import sys
from pathlib import Path

import pytest
from msgspec import structs

from ssdgate.base.errors import InternalError
from ssdgate.base.process import Parent
from ssdgate.checks.search import warm_up_hypothesis
from ssdgate.evaluation.session import Session, Workers
from ssdgate.gate.child import PartialReport, Progress, Results
from ssdgate.plugin.fixtures import evaluation_of
from ssdgate.plugin.merging import ANSWERED, MERGER
from ssdgate.plugin.running import SESSION
from ssdgate.release.request import Task

# A release that is about to be repaired skips these, since it will be checked again.
SLOW_SUITES = ("test_fuzz.py", "test_latency.py")


def run_pytest(
    arguments: list[str], tasks: list[Task], workers: Workers, parent: Parent
) -> Results:
    session = Session(tasks, workers)
    session.warm_up()
    for evaluation in session.evaluations:
        if evaluation.release.request.app:
            parent.send(Progress("Running the application"))
        # Ahead of the tests, so that a command that does not work ends the run at once.
        _ = evaluation.application
    reporter = _Reporter(tasks, session, parent)
    pytest.main(arguments, plugins=[reporter])
    sys.stdout.flush()
    if reporter.results is None:
        raise InternalError("Not every test gave an answer.")
    return reporter.results


class _Reporter:
    def __init__(self, tasks: list[Task], session: Session, parent: Parent) -> None:
        self._tasks, self._session, self._parent = tasks, session, parent
        self._done = 0
        self._skips_slow_suites: dict[int, bool] = {}  # by the number of the task
        self.results: Results | None = None

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[SESSION] = self._session

    def pytest_ssdgate_progress(self, stage: str, done: int, total: int) -> None:
        self._parent.send(Progress(stage, done, total))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if any(task.repairable_folder for task in self._tasks):
            items.sort(key=lambda item: item.path.name in SLOW_SUITES)
        if any(task.request.fuzz for task in self._tasks):
            warm_up_hypothesis()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Function) -> None:
        if item.path.name not in SLOW_SUITES:
            return
        number = self._session.numbers[evaluation_of(item)]
        if number not in self._skips_slow_suites:
            self._skips_slow_suites[number] = self._needs_repair(number, item.config)
        if self._skips_slow_suites[number]:
            self._done += 1
            pytest.skip("a repair comes first")

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # A test that ends with no answer met a bug in ssdgate.
        self._done += ANSWERED in item.stash
        self._parent.send(Progress("Checking", self._done, item.session.testscollected))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        completed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if not completed or self._done != session.testscollected:
            return
        self.results = Results([], [])
        for number, merged in sorted(session.config.stash[MERGER].releases.items()):
            report = merged.report()
            if self._skips_slow_suites.get(number):
                report = PartialReport(**structs.asdict(report))
            self.results.reports.append(report)
            self.results.exhibits.extend(merged.exhibits())

    def _needs_repair(self, number: int, config: pytest.Config) -> bool:
        """Return whether the tests so far found a failure that `fix` has a repair for."""
        task = self._tasks[number]
        if (folder := task.repairable_folder) is None:
            return False
        from ssdgate.repair.planner import is_fixable

        report = config.stash[MERGER].releases[number].report()
        ours = tuple(
            finding
            for finding in report.findings
            if not finding.artifact or task.locate(Path(finding.artifact)).is_relative_to(folder)
        )
        return is_fixable(structs.replace(report, findings=ours))
