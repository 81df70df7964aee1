"""The fixtures, and the exports that each test is run on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ssdgate.base import bundle
from ssdgate.base.errors import UsageError
from ssdgate.plugin.merging import ANSWERED, MERGER, Answered
from ssdgate.plugin.running import is_xdist_worker, open_session
from ssdgate.plugin.shared_releases import shared_release

if TYPE_CHECKING:
    from ssdgate.checks.answers import Answer
    from ssdgate.evaluation.case import Case
    from ssdgate.evaluation.evaluation import Evaluation

_APPLICATION = "test_application.py"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    fixtures = [name for name in ("ssd_target", "ssd_survey") if name in metafunc.fixturenames]
    if not fixtures:
        return
    try:
        evaluations = open_session(metafunc.config).evaluations
    except UsageError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    parameters = []
    for number, evaluation in enumerate(evaluations):
        cases: Sequence[Case | None] = evaluation.cases if "ssd_target" in fixtures else [None]
        for position, case in enumerate(cases):
            name = case.export.short_name if case else evaluation.release.request.paths[0].name
            # With --dist=loadgroup, each export is then loaded by one worker.
            grouped = is_xdist_worker(metafunc.config)
            marks = [pytest.mark.xdist_group(f"{number}.{position}")] if grouped else []
            parameters.append(
                pytest.param(*[(evaluation, case)] * len(fixtures), id=name, marks=marks)
            )
        if "ssd_expect" in metafunc.fixturenames:
            metafunc.config.stash[MERGER].tests[evaluation] += len(cases)
    metafunc.parametrize(fixtures, parameters, indirect=True)


def evaluation_of(item: pytest.Function) -> Evaluation:
    """Return the evaluation of the release that a test is about."""
    parameters: dict[str, Any] = item.callspec.params
    evaluation: Evaluation = (parameters.get("ssd_target") or parameters["ssd_survey"])[0]
    return evaluation


def _evaluate(request: pytest.FixtureRequest) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        request.config.hook.pytest_ssdgate_progress(stage=stage, done=done, total=total)

    evaluation, case = request.param
    for each in evaluation.cases:
        each.shares_machine = is_xdist_worker(request.config)
    # An xdist worker loads only what its test needs. A user's test may need the whole release.
    is_known = case or request.path.resolve().is_relative_to(bundle.SUITES.resolve())
    # An application may use any of the exports.
    needs_all = evaluation.release.request.has_application and request.path.name == _APPLICATION
    only_its_own = is_xdist_worker(request.config) and is_known and not needs_all
    evaluation.run([*filter(None, [case])] if only_its_own else evaluation.cases, progress)


@pytest.fixture
def ssd_survey(request: pytest.FixtureRequest) -> Evaluation:
    """Each release in turn, for checks on the whole of it."""
    _evaluate(request)
    evaluation: Evaluation = request.param[0]
    return evaluation


@pytest.fixture
def ssd_target(request: pytest.FixtureRequest) -> Case:
    """Each model of each release in turn: `name`, `class_names` and `detect(image)`."""
    _evaluate(request)
    case: Case = request.param[1]
    return case


@pytest.fixture
def ssd_expect(request: pytest.FixtureRequest) -> Callable[[Answer], None]:
    """Turn a check's answer into the test's result."""
    from ssdgate.plugin.expectation import end_test, final_findings

    fixture = "ssd_target" if "ssd_target" in request.fixturenames else "ssd_survey"
    request.getfixturevalue(fixture)
    evaluation, case = request.node.callspec.params[fixture]

    def expect(answer: Answer) -> None:
        __tracebackhide__ = True
        findings = final_findings(answer, case.export if case else None, evaluation.release)
        number = open_session(request.config).numbers[evaluation]
        answered = request.node.stash.setdefault(ANSWERED, Answered(number, evaluation, case))
        answered.findings.extend(findings)
        answered.measured.extend(getattr(answer, "measured", ()))  # a plain list has none
        end_test(answer, findings)

    return expect


@pytest.fixture(scope="session")
def ssd_release(pytestconfig: pytest.Config) -> Callable[..., Path]:
    """`ssd_release(model=None, *, seed=0, paths=(), fault=None)` is a synthetic release.

    Tests share its folder, so copy it before changing it.
    """
    return partial(shared_release, pytestconfig)
