"""Every repairable fault is repaired, as judged on the bare runtimes against the oracle.

The faults are repaired in two batches, because each run of the gate loads every runtime anew.
`--numprocesses=2 --dist=loadgroup` gives each worker one batch, and `-k` selects single faults.
"""

from functools import cache

import pytest

from generators.faults.repairs import REPAIRABLE, repair_and_judge
from generators.faults.table import plant_releases
from generators.specs import DEFAULT_MODEL

pytestmark = pytest.mark.slow

BATCH_OF = {name: f"repairs_{number % 2}" for number, name in enumerate(REPAIRABLE)}


@pytest.fixture(scope="module")
def problems_by_fault(request, tmp_path_factory):
    tests = (item for item in request.session.items if item.path == request.path)
    selected = [test.callspec.params["fault"] for test in tests]

    @cache
    def run(batch):
        names = [name for name in selected if BATCH_OF[name] == batch]
        work = [(DEFAULT_MODEL, 0, REPAIRABLE[name]) for name in names]
        results = repair_and_judge(plant_releases(tmp_path_factory.mktemp(batch), work))
        return {name: result.problems for name, result in zip(names, results, strict=True)}

    return run


@pytest.mark.parametrize(
    "fault",
    [pytest.param(name, marks=pytest.mark.xdist_group(batch)) for name, batch in BATCH_OF.items()],
)
def test_the_repair_is_right(fault, problems_by_fault):
    assert problems_by_fault(BATCH_OF[fault])[fault] == []
