"""Every export is fast enough: the untouched file's median time for an image, on one thread.

A result that is not clearly within its budget is measured again, and one within the noise is
inconclusive.
"""

import pytest

from ssdgate.checks import latency


@pytest.mark.benchmark(timer=latency.WORKER_CLOCK)
def test_latency_is_within_budget(ssd_target, ssd_expect, benchmark):
    """It takes at most `max_latency_ms`. With no such budget it is measured, not passed."""

    def timer(infer):
        benchmark.pedantic(infer, warmup_rounds=2, rounds=11)

    ssd_expect(latency.within_its_milliseconds(ssd_target, timer))


def test_latency_is_within_its_ratio_to_the_reference(ssd_target, ssd_expect):
    """Run in turns with the reference, it takes at most `max_latency_ratio` times as long."""
    ssd_expect(latency.within_its_ratio_to_the_reference(ssd_target))


def test_latency_is_within_its_ratio_to_the_baseline(ssd_target, ssd_expect):
    """Run in turns with its baseline, it takes at most 1.4 times as long."""
    ssd_expect(latency.within_its_ratio_to_the_baseline(ssd_target))
