"""The pytest plugin. It is inert, and imports no NumPy, until a test asks for a fixture of its."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ssdgate.base import bundle
from ssdgate.base.errors import UsageError
from ssdgate.gate.options import REPORT_FORMS, add_check_options, request_from
from ssdgate.plugin.merging import ANSWERED, Answered, Merger
from ssdgate.plugin.shared_releases import WORKER_KEY, shared_folder, shared_release
from ssdgate.release.request import Request
from ssdgate.report import files
from ssdgate.report.summary import printable

if TYPE_CHECKING:
    from ssdgate.base.findings import Answer
    from ssdgate.survey.measurements import Observed
    from ssdgate.survey.session import Session
    from ssdgate.survey.subject import Subject
    from ssdgate.survey.survey import Survey

MERGER: pytest.StashKey[Merger] = pytest.StashKey()
PREFIX = "ssdgate-"
_SESSION: pytest.StashKey[Session] = pytest.StashKey()


class _Hooks:
    @pytest.hookspec(firstresult=True)
    def pytest_ssdgate_requests(self, config: pytest.Config) -> Sequence[Request] | None:
        """The releases to check when the command line names none."""

    @pytest.hookspec
    def pytest_ssdgate_progress(self, stage: str, done: int, total: int) -> None:
        """How far a survey has come."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ssdgate").addoption
    add("--ssdgate-release", action="append", type=Path, metavar="PATH", help="models to check")
    add_check_options(add, PREFIX)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[MERGER] = Merger()
    config.pluginmanager.register(config.stash[MERGER])
    try:
        for path in _report_files(config).values():
            files.clear(path)
    except UsageError as error:
        raise pytest.UsageError(error) from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """Each xdist worker adds its own copy of the suites, wherever ssdgate is installed there."""
    config = session.config
    given = [
        (config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args
    ]
    among = any(bundle.SUITES.resolve() in (path, *path.parents) for path in given)
    if config.option.ssdgate_release and not among:
        config.args = [*config.args, str(bundle.SUITES)]


def open_session(config: pytest.Config) -> Session:
    if _SESSION not in config.stash:
        from ssdgate.survey.session import Session

        config.stash[_SESSION] = Session(_requests(config))
        config.add_cleanup(config.stash[_SESSION].close)
    return config.stash[_SESSION]


def _requests(config: pytest.Config) -> Sequence[Request]:
    if paths := config.option.ssdgate_release:
        return [request_from(config.option, paths, config.invocation_params.dir, PREFIX)]
    requests: Sequence[Request] | None = config.hook.pytest_ssdgate_requests(config=config)
    if not requests:
        raise UsageError("No release to check. Give --ssdgate-release PATH.")
    return requests


def _is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    fixture = next(
        (name for name in ("ssd_target", "ssd_survey") if name in metafunc.fixturenames), None
    )
    if fixture is None:
        return
    try:
        surveys = open_session(metafunc.config).surveys
    except UsageError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    cases = []
    for number, survey in enumerate(surveys):
        targets: Sequence[Observed | None] = survey.observed if fixture == "ssd_target" else [None]
        for position, observed in enumerate(targets):
            name = observed.export.short_name if observed else survey.release.request.paths[0].name
            # With --dist=loadgroup, each export is then loaded by one worker.
            grouped = _is_xdist_worker(metafunc.config)
            marks = [pytest.mark.xdist_group(f"{number}.{position}")] if grouped else []
            cases.append(pytest.param((survey, observed), id=name, marks=marks))
        if "ssd_expect" in metafunc.fixturenames:
            metafunc.config.stash[MERGER].tests[survey] += len(targets)
    metafunc.parametrize(fixture, cases, indirect=True)


def _cover(request: pytest.FixtureRequest) -> None:
    def progress(stage: str, done: int, total: int) -> None:
        request.config.hook.pytest_ssdgate_progress(stage=stage, done=done, total=total)

    survey, observed = request.param
    survey.shares_machine = _is_xdist_worker(request.config)
    survey.cover(
        [*filter(None, [observed])] if survey.shares_machine else survey.observed, progress
    )


@pytest.fixture
def ssd_survey(request: pytest.FixtureRequest) -> Survey:
    """Each release in turn, for checks on the whole of it."""
    _cover(request)
    survey: Survey = request.param[0]
    return survey


@pytest.fixture
def ssd_target(request: pytest.FixtureRequest) -> Subject:
    """Each model of each release in turn: `name`, `class_names` and `detect(image)`."""
    from ssdgate.survey.subject import Subject

    _cover(request)
    return Subject(*request.param)


@pytest.fixture
def ssd_expect(request: pytest.FixtureRequest) -> Callable[[Answer], None]:
    """Turn a check's answer into the test's result."""
    from ssdgate.plugin.expectation import end_test, settle

    subject = (
        request.getfixturevalue("ssd_target") if "ssd_target" in request.fixturenames else None
    )
    survey = subject.survey if subject else request.getfixturevalue("ssd_survey")
    observed = subject.observed if subject else None

    def expect(answer: Answer) -> None:
        __tracebackhide__ = True
        findings = settle(answer, observed.export if observed else None, survey.release)
        number = open_session(request.config).surveys.index(survey)
        answered = request.node.stash.setdefault(ANSWERED, Answered(number, survey, observed, []))
        answered.findings.extend(findings)
        end_test(answer, findings)

    return expect


@pytest.fixture(scope="session")
def ssd_release(pytestconfig: pytest.Config) -> Callable[..., Path]:
    """`ssd_release(model=None, *, seed=0, paths=(), fault=None)` is a synthetic release.

    Tests share its folder, so copy it before changing it.
    """
    return partial(shared_release, pytestconfig)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[WORKER_KEY] = str(shared_folder(node.config))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    for merged in config.stash[MERGER].releases.values():
        for finding in merged.stale_waivers():
            terminalreporter.line(printable(finding), yellow=True)


def pytest_sessionfinish(session: pytest.Session) -> None:
    for merged in session.config.stash[MERGER].releases.values():
        for form, path in _report_files(session.config).items():
            files.write_report(path, form, merged.report(), merged.exhibits())


def _report_files(config: pytest.Config) -> dict[str, Path]:
    named = {form: config.getoption(f"ssdgate_{form}") for form in REPORT_FORMS}
    wanted = {} if _is_xdist_worker(config) else named
    return {form: config.invocation_params.dir / path for form, path in wanted.items() if path}
