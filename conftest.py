"""Bare `pytest` runs the suites on a fresh synthetic release, against the goldens in golden/."""

import pytest

from generators.specs import DEFAULT_MODEL
from ssdgate.request import Request, milliseconds
from ssdgate.shared_releases import shared_release


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ssdgate").addoption(
        "--max-latency-ms",
        dest="ssdgate_max_latency_ms",
        type=milliseconds,
        metavar="N",
        help="short for --ssdgate-max-latency-ms",
    )


def pytest_ssdgate_requests(config: pytest.Config) -> list[Request]:
    request = Request(
        paths=(shared_release(config),),
        images=config.option.ssdgate_images,
        golden=config.rootpath / "golden" / f"{DEFAULT_MODEL}.json",
        max_latency_ms=config.option.ssdgate_max_latency_ms,
        base=config.invocation_params.dir,
    )
    return [request]
