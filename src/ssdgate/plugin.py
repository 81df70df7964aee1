"""The pytest plugin. It is inert, and imports no NumPy, until a test asks for a fixture of its."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ssdgate.errors import UsageError
from ssdgate.request import Request, milliseconds
from ssdgate.shared_releases import WORKER_KEY, shared_folder, shared_release

if TYPE_CHECKING:
    from ssdgate.findings import Answer, Finding
    from ssdgate.survey.session import Session
    from ssdgate.survey.survey import Subject, Survey

FINDINGS: pytest.StashKey[list[Finding]] = pytest.StashKey()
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
    add("--ssdgate-images", type=Path, metavar="DIR", help="images to check them on")
    add("--ssdgate-max-latency-ms", type=milliseconds, metavar="N", help="budget for one image")


def open_session(config: pytest.Config) -> Session:
    if _SESSION not in config.stash:
        from ssdgate.survey.session import Session

        config.stash[_SESSION] = Session(_requests(config))
        config.add_cleanup(config.stash[_SESSION].close)
    return config.stash[_SESSION]


def _requests(config: pytest.Config) -> Sequence[Request]:
    option = config.option
    if option.ssdgate_release:
        request = Request(
            paths=tuple(option.ssdgate_release),
            images=option.ssdgate_images,
            max_latency_ms=option.ssdgate_max_latency_ms,
            base=config.invocation_params.dir,
        )
        return [request]
    requests: Sequence[Request] | None = config.hook.pytest_ssdgate_requests(config=config)
    if not requests:
        raise UsageError("No release to check. Give --ssdgate-release PATH.")
    return requests


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not {"ssd_target", "ssd_survey"} & set(metafunc.fixturenames):
        return
    try:
        surveys = open_session(metafunc.config).surveys
    except UsageError as error:
        raise pytest.Collector.CollectError(str(error)) from None
    if "ssd_target" in metafunc.fixturenames:
        pairs = [(survey, observed) for survey in surveys for observed in survey.observed]
        ids = [observed.target.short_name for _, observed in pairs]
        metafunc.parametrize("ssd_target", pairs, ids=ids, indirect=True)
    else:
        ids = [survey.release.request.paths[0].name for survey in surveys]
        metafunc.parametrize("ssd_survey", surveys, ids=ids, indirect=True)


def _surveyed(survey: Survey, config: pytest.Config) -> Survey:
    def progress(stage: str, done: int, total: int) -> None:
        config.hook.pytest_ssdgate_progress(stage=stage, done=done, total=total)

    survey.run_once(progress)
    return survey


@pytest.fixture
def ssd_survey(request: pytest.FixtureRequest) -> Survey:
    """Each release in turn, for checks on the whole of it."""
    return _surveyed(request.param, request.config)


@pytest.fixture
def ssd_target(request: pytest.FixtureRequest) -> Subject:
    """Each model of each release in turn."""
    from ssdgate.survey.survey import Subject

    survey, observed = request.param
    return Subject(_surveyed(survey, request.config), observed)


@pytest.fixture
def ssd_expect(request: pytest.FixtureRequest) -> Callable[[Answer], None]:
    """Turn a check's answer into the test's result."""
    from ssdgate.expectation import conclude

    subject = (
        request.getfixturevalue("ssd_target") if "ssd_target" in request.fixturenames else None
    )
    survey = subject.survey if subject else request.getfixturevalue("ssd_survey")
    return partial(
        conclude,
        record=request.node.stash.setdefault(FINDINGS, []),
        target=subject.observed.target if subject else None,
        strict=survey.release.request.strict,
    )


@pytest.fixture(scope="session")
def ssd_release(pytestconfig: pytest.Config) -> Callable[..., Path]:
    """`ssd_release(model=None, *, seed=0, paths=(), fault=None)` is a synthetic release.

    Tests share it, so copy it before changing it.
    """
    return partial(shared_release, pytestconfig)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[WORKER_KEY] = str(shared_folder(node.config))
