"""The judge of repairs fails a release whose fault is still there, or whose repair is missing."""

import shutil
from contextlib import closing

import pytest

from generators.faults import repairs
from generators.faults.judgement import remaining_problems
from generators.faults.table import plant_releases
from generators.judging import Judge
from generators.specs import DEFAULT_MODEL
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.repair import jobs

pytestmark = pytest.mark.slow

# One fault for each runtime and each way of judging, and what the judge says of it.
UNREPAIRED = {
    "weights-differ": "it misses class",
    "nms-mode": "On images/overlapping.png it misses",
    "width-scale": "it misses class",
    "normalization": "it misses class",
    "training-mode": "model_float.onnx: ",
    "class-offset": "it misses class",
    "corrupt-file": "It does not run",
    "output-order": "its outputs are not in the order boxes, classes, scores, count",
    "unwritten-slots": "model_float.tflite: On images/",
    "unsafe-op": "It still calls Python.",
    "not-edgetpu-ready": "It still has convolutions in float.",
    "host-mismatch": "It still has no metadata.",
    "label-map": "label_map.pbtxt does not give",
    "mo-config-mismatch": "There is no IR",
    "converter-input": "No model was written in place of faulty/graph.pb.",
}
FLOAT_FILE = "tflite/model_float.tflite"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    work = [(DEFAULT_MODEL, 0, (name,)) for name in UNREPAIRED]
    folders = plant_releases(tmp_path_factory.mktemp("planted"), work)
    return dict(zip(UNREPAIRED, folders, strict=True))


@pytest.fixture(scope="module")
def judge():
    with closing(Judge()) as judge:
        yield judge


@pytest.mark.parametrize("fault", UNREPAIRED)
def test_an_unrepaired_release_is_wrong(fault, planted, judge):
    (problem,) = remaining_problems(planted[fault], planted[fault], judge)
    assert UNREPAIRED[fault] in problem


def test_a_healthy_file_in_the_faulty_ones_place_is_right(planted, judge, tmp_path):
    out = shutil.copytree(planted["weights-differ"], tmp_path / "out")
    shutil.copyfile(planted["label-map"] / FLOAT_FILE, out / FLOAT_FILE)
    assert remaining_problems(planted["weights-differ"], out, judge) == []


def test_missing_files_are_wrong(planted, judge, tmp_path):
    release, out = planted["weights-differ"], tmp_path / "out"
    assert remaining_problems(release, out, judge) == ["Nothing was written."]
    out.mkdir()
    assert remaining_problems(release, out, judge) == [
        "frozen_inference_graph.pb is gone.",
        f"No model was written in place of {FLOAT_FILE}.",
    ]


def test_the_run_fails_if_fix_repairs_nothing(monkeypatch, capsys):
    monkeypatch.setattr(jobs, "apply_next_repairs", lambda current: False)
    assert repairs.run_repairs([DEFAULT_MODEL], [0], ["box-coder"], None) is ExitCode.FAIL
    printed = capsys.readouterr().out
    assert "MISSING" in printed
    assert "0 of 1 repairs are right." in printed


def test_an_unknown_fault_is_refused():
    with pytest.raises(UsageError, match="'anchor' is no repairable fault"):
        repairs.run_repairs([DEFAULT_MODEL], [0], ["anchor"], None)
