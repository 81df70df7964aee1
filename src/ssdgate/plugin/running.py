"""The releases of a pytest run, opened when the first test asks for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

from ssdgate.base.errors import UsageError
from ssdgate.gate.options import request_from
from ssdgate.release.request import Request, Task

if TYPE_CHECKING:
    from ssdgate.evaluation.session import Session

PREFIX = "ssdgate-"
SESSION: pytest.StashKey[Session] = pytest.StashKey()


def open_session(config: pytest.Config) -> Session:
    if SESSION not in config.stash:
        from ssdgate.evaluation.session import Session

        config.stash[SESSION] = Session(_requests(config))
        config.add_cleanup(config.stash[SESSION].close)
    return config.stash[SESSION]


def _requests(config: pytest.Config) -> Sequence[Request | Task]:
    if paths := config.option.ssdgate_release:
        return [request_from(config.option, paths, config.invocation_params.dir, PREFIX)]
    requests: Sequence[Request | Task] | None = config.hook.pytest_ssdgate_requests(config=config)
    if not requests:
        raise UsageError("No release to check. Give --ssdgate-release PATH.")
    return requests


def is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")
