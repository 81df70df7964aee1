"""A few of the edits that `tox -e reliability -- edits` makes 200 of."""

import pytest

from support import mutating
from support.running import causes, check_all

pytestmark = pytest.mark.slow


def test_each_kind_of_edit_is_caught_and_named(corpus, tmp_path):
    edited = dict(mutating.edited(corpus, tmp_path, n) for n in range(len(mutating.EDITS)))
    named = [causes(report) for report in check_all(edited).values()]
    weights = {"weights-differ"}
    assert named == [weights, weights, weights, {"anchors"}, {"box-coder"}, weights, weights]


def test_class_heads_are_not_excused_by_an_ir_or_taken_for_swapped_channels(corpus, tmp_path):
    red_for_blue, dead_map_beside_an_ir = 85, 121
    edited = (mutating.edited(corpus, tmp_path, n) for n in (red_for_blue, dead_map_beside_an_ir))
    assert [causes(r) for r in check_all(dict(edited)).values()] == [{"weights-differ"}] * 2
