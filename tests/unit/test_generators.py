"""The generators, short of any converter."""

import runpy
from collections import Counter

import pytest

from generators import goldens, oracle, paths
from generators.architectures import build_model
from generators.faults import table
from generators.model import weights_sha256
from generators.specs import SPECS


def test_seed_decides_the_weights():
    hashes = [weights_sha256(build_model(SPECS["fpnlite"], seed).weights) for seed in (1, 1, 2)]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("scores_and_lefts", "clear"),
    [
        ([(0.9, 0.0), (0.8, 0.01)], True),
        ([(0.55, 0.0)], False),
        ([(0.9, 0.0), (0.89, 0.01)], False),
        ([(0.9, 0.0), (0.8, 0.25)], False),
        ([(0.9, 2.0 * n) for n in range(11)], False),
    ],
    ids=[
        "clear",
        "near the threshold",
        "near the winner",
        "near the IoU limit",
        "tie at max detections",
    ],
)
def test_close_calls_are_kept_out_of_the_goldens(scores_and_lefts, clear):
    ranked = [oracle.Candidate(score, 0, 0, (0, x, 1, x + 1)) for score, x in scores_and_lefts]
    assert goldens.is_clear_of_ties(ranked, per_class=True) is clear


def test_another_model_leaves_the_paths_as_they_were(monkeypatch):
    before = paths.PATHS["tflite_uint8"].models
    monkeypatch.setitem(SPECS, "fifth", SPECS["fpnlite"])
    again = runpy.run_path(paths.__file__)["PATHS"]
    assert again["tflite_uint8"].models == before


@pytest.mark.parametrize(
    ("grade", "code"), [("right", 0), ("unnamed", 1), ("wrong", 1), ("missed", 1)]
)
def test_the_fault_table_passes_only_if_all_are_right(grade, code):
    assert table.verdict([Counter(right=125), Counter([grade])]) == code
