"""The pytest plugin. It does nothing, and imports no NumPy, until a test uses its fixtures."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from ssdgate.base import bundle
from ssdgate.base.errors import UsageError
from ssdgate.base.wording import printable
from ssdgate.gate.options import PLUGIN_OPTIONS, REPORT_FORMS, add_options
from ssdgate.plugin.fixtures import (
    pytest_generate_tests,
    ssd_expect,
    ssd_release,
    ssd_survey,
    ssd_target,
)
from ssdgate.plugin.merging import MERGER, Merger
from ssdgate.plugin.running import PREFIX, SESSION, is_xdist_worker, open_session
from ssdgate.plugin.shared_releases import WORKER_KEY, shared_folder
from ssdgate.release.request import Request, Task
from ssdgate.report import files

__all__ = ["pytest_generate_tests", "ssd_expect", "ssd_release", "ssd_survey", "ssd_target"]


class _Hooks:
    @pytest.hookspec(firstresult=True)
    def pytest_ssdgate_requests(self, config: pytest.Config) -> Sequence[Request | Task] | None:
        """Return the releases to check when the command line names none."""

    @pytest.hookspec
    def pytest_ssdgate_progress(self, stage: str, done: int, total: int) -> None:
        """Called as the evaluation of a release advances."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ssdgate").addoption
    add("--ssdgate-release", action="append", type=Path, metavar="PATH", help="models to check")
    add_options(add, *PLUGIN_OPTIONS, prefix=PREFIX)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    _avoid_benchmark_folder(config.option)
    config.stash[MERGER] = Merger()
    config.pluginmanager.register(config.stash[MERGER])
    try:
        files.require_distinct(_report_files(config))
        for path in _report_files(config).values():
            files.clear(path)
    except UsageError as error:
        raise pytest.UsageError(error) from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """Add the suites. Each xdist worker does this itself, since it may be on another machine."""
    config = session.config
    given = [
        (config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args
    ]
    already_given = any(bundle.SUITES.resolve() in (path, *path.parents) for path in given)
    if config.option.ssdgate_release and not already_given:
        config.args = [*config.args, str(bundle.SUITES)]


def pytest_report_header(config: pytest.Config) -> list[str]:
    """Return the header under xdist, where only the workers collect and they print nothing."""
    if not (config.option.ssdgate_release and config.pluginmanager.has_plugin("dsession")):
        return []
    from ssdgate.plugin.header import header

    try:
        return header(open_session(config), with_versions=False)
    except UsageError:  # the workers report it
        return []


def pytest_report_collectionfinish(config: pytest.Config) -> list[str]:
    """Return the header. Only after collection is it known whether a test is about a release."""
    if SESSION not in config.stash or config.get_verbosity() < 0:
        return []
    from ssdgate.plugin.header import header

    return header(config.stash[SESSION], with_versions=not config.option.collectonly)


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


def _avoid_benchmark_folder(options: argparse.Namespace) -> None:
    """Keep pytest-benchmark, which ssdgate installs, from leaving an empty folder in every run."""
    uses = (getattr(options, f"benchmark_{use}", None) for use in ("save", "autosave", "compare"))
    if getattr(options, "benchmark_storage", "") == "file://./.benchmarks" and not any(uses):
        options.benchmark_storage = f"file://{tempfile.gettempdir()}"


def _report_files(config: pytest.Config) -> dict[str, Path]:
    named = {form: config.getoption(f"ssdgate_{form}") for form in REPORT_FORMS}
    wanted = {} if is_xdist_worker(config) else named
    return {form: config.invocation_params.dir / path for form, path in wanted.items() if path}
