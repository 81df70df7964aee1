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
