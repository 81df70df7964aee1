"""ssdgate leaves unusual healthy releases alone. `tox -e variety` is the long run of this."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboard.compat.proto.graph_pb2 import GraphDef

from generators.judge.comparison import Tolerance
from generators.variety import running
from generators.variety.exports import EXPORTS
from generators.variety.models import Training
from generators.variety.strategies import Plan, Unrelated, plan_for
from generators.variety.writing import ALONE, WITH_UNRELATED, Writer
from ssdgate.base.errors import ExitCode

pytestmark = pytest.mark.slow

# A few releases of seed 0 that between them have every variation. In 40, decayed box heads
# outnumber the live one. 73 has a dynamically quantized ONNX file and no float model. In 132, the
# unrelated model resembles only one of the exports.
PLANS = {number: plan_for(0, number) for number in (1, 3, 6, 7, 8, 16, 18, 40, 73, 132)}
PLAIN = Training(style="mobilenet_v1")
CHEAP = Plan(
    training=PLAIN,
    exports=("onnx_float", "onnx_fp16"),
    unrelated=Unrelated("another training", replace(PLAIN, seed=1), "onnx_float"),
)


@pytest.fixture(scope="module")
def writer():
    with closing(Writer()) as writer:
        yield writer


@pytest.fixture(scope="module")
def broken_properties(writer, tmp_path_factory):
    return running.check_plans(PLANS, tmp_path_factory.mktemp("variety"), writer)


def test_these_releases_have_every_variation_and_every_kind_of_unrelated_model():
    assert len({name for plan in PLANS.values() for name in plan.variations}) == 10
    assert len({plan.unrelated.kind for plan in PLANS.values() if plan.unrelated}) == 3


@pytest.mark.parametrize("number", PLANS)
def test_a_healthy_release_breaks_no_property(broken_properties, number):
    assert broken_properties[number] == {}


def test_sorted_files_are_out_of_execution_order(writer, tmp_path):
    plan = replace(CHEAP, exports=("tflite_uint8", "frozen_graph"), sorted_by_name=True)
    writer.write(plan, tmp_path)
    operators = writer.judge.tflite_operators(tmp_path / ALONE / "tflite/model_uint8.tflite")
    outputs = [tensors[0] for name, _, tensors in operators if "CONV" in name]
    assert outputs != sorted(outputs)
    graph = GraphDef.FromString((tmp_path / ALONE / "frozen_inference_graph.pb").read_bytes())
    places = {node.name: place for place, node in enumerate(graph.node)}
    assert any(places.get(name, 0) > places[n.name] for n in graph.node for name in n.input)


def test_another_training_lies_beside_the_export_of_its_form(writer, tmp_path):
    writer.write(CHEAP, tmp_path)
    own, other = (
        (tmp_path / WITH_UNRELATED / "onnx" / name).read_bytes()
        for name in ("model_float.onnx", "other_model_float.onnx")
    )
    assert (len(own), own == other) == (len(other), False)
    assert not [*(tmp_path / ALONE).rglob("other_*")]


def test_an_export_that_differs_from_the_oracle_fails_the_run(monkeypatch, capsys):
    exact = replace(EXPORTS["onnx_fp16"], tolerance=Tolerance(1e-9, 1e-9))
    monkeypatch.setitem(EXPORTS, "onnx_fp16", exact)
    monkeypatch.setattr(running, "plan_for", lambda seed, number, yolo: CHEAP)
    assert running.run_variety(3, [17], None) is ExitCode.FAIL
    printed = capsys.readouterr().out
    assert "model_fp16.onnx (onnx_fp16) differs from the oracle" in printed
    assert "python -m generators variety --seed 3 --first 17 --count 1" in printed
    assert "1 more were discarded" in printed


@pytest.mark.parametrize(
    ("options", "advice"),
    [(["--count=0"], "at least 1"), (["--first=4", "--keep=."], "new or empty folder")],
)
def test_the_command_refuses_misuse(options, advice, tmp_path, monkeypatch):
    (tmp_path / "5").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    command = [sys.executable, "-m", "generators", "variety", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, advice in run.stderr) == (ExitCode.MISUSE, True)
