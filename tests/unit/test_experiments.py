"""The one loop that tries experiments."""

import math

from ssdgate.base.scaling import UNIT
from ssdgate.diagnosis.experiments import CHANNELS, RESIZE, SCALING, search
from ssdgate.graph.io_spec import IOSpec

SPEC, BOTH = IOSpec.of_type(), [SCALING.among(UNIT), CHANNELS]


def measure(*, unit, bgr, both):
    errors = {(True, "rgb"): unit, (False, "bgr"): bgr, (True, "bgr"): both}
    return lambda spec: errors[spec.scaling.value == UNIT, spec.channels.value]


def test_a_second_change_must_do_clearly_better():
    assert search(SPEC, BOTH, measure(unit=0.9, bgr=0.1, both=0.08)).causes == ("channel-order",)
    assert len(search(SPEC, BOTH, measure(unit=0.9, bgr=0.1, both=0.01)).causes) == 2


def test_the_unchanged_spec_is_never_a_result():
    assert search(SPEC, [CHANNELS.among("rgb")], lambda spec: 0.0) is None
    assert search(SPEC, BOTH, lambda spec: math.inf) is None


def test_a_good_enough_error_ends_the_search():
    tried = []
    search(SPEC, BOTH, lambda spec: tried.append(spec) or 0.0, enough=0)
    assert tried == [SPEC.with_values(scaling=UNIT)]


def test_resizing_is_tried_only_by_itself():
    tried = []
    search(SPEC, [RESIZE, CHANNELS], lambda spec: tried.append(spec.summary) or 1.0)
    assert len(tried) == 3
