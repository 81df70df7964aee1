"""With --baseline: an application written for the previous release works with this one."""

from ssdgate.checks import baseline


def test_baseline_runs(ssd_target, ssd_expect):
    """The export that it replaces runs."""
    ssd_expect(baseline.baseline_runs(ssd_target))


def test_input_is_unchanged(ssd_target, ssd_expect):
    """Its input has the same size, type, layout, name, normalization, channels and resizing."""
    ssd_expect(baseline.input_is_unchanged(ssd_target))


def test_outputs_are_unchanged(ssd_target, ssd_expect):
    """Its outputs have the same order, box order, units and first class id. A change in max
    detections warns."""
    ssd_expect(baseline.outputs_are_unchanged(ssd_target))


def test_classes_keep_their_ids(ssd_target, ssd_expect):
    """No class is gone or has another id. One that is renamed or added warns."""
    ssd_expect(baseline.classes_keep_their_ids(ssd_target))


def test_needs_no_newer_runtime(ssd_target, ssd_expect):
    """The oldest runtime that loads it is no newer, unless `targets` names that runtime."""
    ssd_expect(baseline.needs_no_newer_runtime(ssd_target))
