"""Carries each test's part of the report on pytest's own test report, and merges the parts."""

from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from ssdgate.base.findings import Finding
from ssdgate.report.parts import Merged, Overview, Part

if TYPE_CHECKING:
    from ssdgate.survey.measurements import Observed
    from ssdgate.survey.survey import Survey


@dataclass(frozen=True)
class Answered:
    release: int
    survey: "Survey"
    observed: "Observed | None"
    findings: list[Finding]


ANSWERED = pytest.StashKey[Answered]()


class Merger:
    """In an xdist worker it only sends, and in the controller it only receives."""

    def __init__(self) -> None:
        self.tests: Counter[Survey] = Counter()
        self.releases: dict[int, Merged] = defaultdict(Merged)
        self._sent: set[object] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and ANSWERED in item.stash:
            part = self._part(item.stash[ANSWERED], item.session.items.index(item))
            report.ssdgate_part = msgspec.json.encode(part)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if encoded := getattr(report, "ssdgate_part", None):
            part = msgspec.json.decode(encoded, type=Part)
            self.releases[part.release].parts.append(part)

    def _part(self, answered: Answered, test: int) -> Part:
        from ssdgate.report.build import entry_of, overview_of
        from ssdgate.report.exhibits import exhibit_of

        survey, observed = answered.survey, answered.observed
        part = Part(release=answered.release, test=test, findings=tuple(answered.findings))
        if self._is_new(survey):
            release = survey.release
            waivers = tuple(map(str, release.config.settings.waiver))
            part.overview = Overview(
                overview_of(survey), self.tests[survey], waivers, release.request.strict
            )
        if observed:
            part.artifact = survey.observed.index(observed), entry_of(survey, observed)
            layers = bool(observed.comparison and observed.comparison.layer_errors)
            if survey.release.request.exhibits and self._is_new(
                (observed, layers, observed.drawn is None)
            ):
                part.exhibit = exhibit_of(observed, survey.class_names())
        return part

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._sent
        self._sent.add(key)
        return is_new
