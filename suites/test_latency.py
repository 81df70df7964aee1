"""Every export is fast enough."""

import pytest

from ssdgate import checks


@pytest.mark.benchmark(timer=checks.WORKER_CLOCK)
def test_latency_is_within_budget(ssd_target, ssd_expect, benchmark):
    """The untouched file's median on one thread: in milliseconds, against the reference or
    against its baseline. With no budget it is measured, not passed."""
    ssd_expect(checks.within_budget(ssd_target, benchmark))
