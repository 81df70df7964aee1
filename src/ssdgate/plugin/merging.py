"""Carries each test's part of the report on pytest's own test report, and merges the parts."""

from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from ssdgate.base.findings import Finding
from ssdgate.report.parts import Merged, Overview, Part

if TYPE_CHECKING:
    from ssdgate.checks.answers import Measured
    from ssdgate.survey.subject import Subject
    from ssdgate.survey.survey import Survey


@dataclass(frozen=True)
class Answered:
    release: int
    survey: "Survey"
    subject: "Subject | None"
    findings: list[Finding] = field(default_factory=list)
    measured: list["Measured"] = field(default_factory=list)


ANSWERED = pytest.StashKey[Answered]()


class Merger:
    """In an xdist worker it only sends, and in the controller it only receives."""

    def __init__(self) -> None:
        self.tests: Counter[Survey] = Counter()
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
        from ssdgate.report.build import entry_of, overview_of
        from ssdgate.report.exhibits import exhibit_of

        survey, subject, measured = answered.survey, answered.subject, answered.measured
        part = Part(
            release=answered.release,
            group=survey.release.group,
            test=test,
            findings=tuple(answered.findings),
        )
        if self._is_new(survey):
            release = survey.release
            waivers = tuple(map(str, release.config.settings.waiver))
            tests = sum(n for s, n in self.tests.items() if s.release.request is release.request)
            part.overview = Overview(overview_of(survey), tests, waivers, release.request.strict)
        if subject and (self._is_new(subject) or measured):
            part.artifact = survey.subjects.index(subject), entry_of(subject, measured)
            if survey.release.request.exhibits:
                part.exhibit = exhibit_of(subject, measured)
        return part

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._sent
        self._sent.add(key)
        return is_new


MERGER = pytest.StashKey[Merger]()
