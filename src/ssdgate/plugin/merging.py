"""Carries each test's part of the report on pytest's own test report, and merges the parts."""

from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from ssdgate.base.findings import Check, Finding
from ssdgate.report.parts import Merged, Overview, Part

if TYPE_CHECKING:
    from ssdgate.checks.answers import Measured
    from ssdgate.evaluation.case import Case
    from ssdgate.evaluation.evaluation import Evaluation


@dataclass(frozen=True)
class Answered:
    release: int
    evaluation: "Evaluation"
    case: "Case | None"
    findings: list[Finding] = field(default_factory=list)
    measured: list["Measured"] = field(default_factory=list)


ANSWERED = pytest.StashKey[Answered]()


class Merger:
    """Sends and receives the parts. Under xdist, workers send and the controller receives."""

    def __init__(self) -> None:
        self.tests: Counter[Evaluation] = Counter()
        self.releases: dict[int, Merged] = defaultdict(Merged)
        self._sent: set[object] = set()
        self._places: dict[pytest.Item, int] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and ANSWERED in item.stash:
            self._places = self._places or {test: n for n, test in enumerate(item.session.items)}
            part = self._part(item.stash[ANSWERED], self._places[item])
            report.ssdgate_part = msgspec.json.encode(part)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if encoded := getattr(report, "ssdgate_part", None):
            part = msgspec.json.decode(encoded, type=Part)
            self.releases[part.release].parts.append(part)

    def _part(self, answered: Answered, test: int) -> Part:
        from ssdgate.report.build import application_entry, entry_of, overview_of
        from ssdgate.report.exhibits import application_exhibit, exhibit_of

        evaluation, case, measured = answered.evaluation, answered.case, answered.measured
        part = Part(
            release=answered.release,
            group=evaluation.release.group,
            test=test,
            findings=tuple(answered.findings),
        )
        if self._is_new(evaluation):
            release = evaluation.release
            waivers = tuple(map(str, release.config.settings.waiver))
            tests = sum(n for s, n in self.tests.items() if s.release.request is release.request)
            part.overview = Overview(
                overview_of(evaluation), tests, waivers, release.request.strict
            )
        if case and (self._is_new(case) or measured):
            part.artifact = evaluation.cases.index(case), entry_of(case, measured)
            if evaluation.release.request.html:
                part.exhibit = exhibit_of(case, measured)
        if any(f.check is Check.APPLICATION for f in answered.findings) and (
            entry := application_entry(evaluation, measured=True)
        ):
            part.artifact = len(evaluation.cases), entry
            if evaluation.release.request.html:
                part.exhibit = application_exhibit(evaluation)
        return part

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._sent
        self._sent.add(key)
        return is_new


MERGER = pytest.StashKey[Merger]()
