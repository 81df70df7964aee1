"""Bare `pytest` runs the suites on a fresh synthetic release, against the goldens in golden/."""

import pytest

from generators.specs import DEFAULT_MODEL
from ssdgate.gate.options import request_from
from ssdgate.plugin.running import PREFIX
from ssdgate.plugin.shared_releases import shared_release
from ssdgate.release.request import Task, milliseconds


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ssdgate").addoption(
        "--max-latency-ms",
        dest="ssdgate_max_latency_ms",
        type=milliseconds,
        metavar="N",
        help="short for --ssdgate-max-latency-ms",
    )


def pytest_ssdgate_requests(config: pytest.Config) -> list[Task]:
    request = request_from(
        config.option, [shared_release(config)], config.invocation_params.dir, PREFIX
    )
    return [Task(request, golden=config.rootpath / "golden" / f"{DEFAULT_MODEL}.json")]
