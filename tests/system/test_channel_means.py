"""Faults in a model whose mean and std differ by channel, as ImageNet's do."""

import pytest

from generators.faults.repairs import REPAIRABLE, repair_and_judge
from generators.faults.table import plant_releases, request_for
from support.running import causes, check_all

FAULTS = "channel-order", "dummy-ranges", "host-mismatch"


@pytest.mark.slow
def test_each_fault_gets_its_own_cause_and_a_right_repair(tmp_path):
    planted = plant_releases(tmp_path, [("torchvision", 0, REPAIRABLE[name]) for name in FAULTS])
    reports = check_all({folder.name: request_for(folder, ()) for folder in planted})
    assert [causes(reports[name]) for name in FAULTS] == [{name} for name in FAULTS]
    assert [result.problems for result in repair_and_judge(planted)] == [[], [], []]
