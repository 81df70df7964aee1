"""The comparison with the oracle, by which repairs and varied releases are judged."""

import subprocess
import sys
from pathlib import Path

import pytest

from generators.judge.comparison import EIGHT_BIT, Detection, difference

OBJECT = Detection(1, 0.9, (0.1, 0.1, 0.3, 0.3))


@pytest.mark.parametrize(
    ("found", "start"),
    [
        ([OBJECT._replace(score=0.86), OBJECT._replace(score=0.4)], None),
        ([], "it misses class 1 with score 0.9000"),
        ([OBJECT._replace(label=2)], "it misses"),
        ([OBJECT._replace(score=0.84)], "it misses"),
        ([OBJECT._replace(box=(0.1, 0.1, 0.3, 0.35))], "it misses"),
        ([OBJECT, OBJECT], "it also finds class 1"),
        ([OBJECT, OBJECT._replace(score=float("nan"))], "it returns values that are not finite"),
    ],
    ids=["close", "nothing", "class", "score", "corner", "twice", "nan"],
)
def test_each_kind_of_difference_is_found(found, start):
    said = difference(found, [OBJECT], EIGHT_BIT, min_score=0.5)
    assert said.startswith(start) if start else said is None


def test_the_judge_imports_nothing_of_ssdgate():
    program = "import sys, generators.judge.runtimes; sys.exit('ssdgate' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
