"""A new head, or a second runtime for a format, takes one module and one line.

This file is the module of both. The toy head returns one feature map, whose six channels are two
logits and a box's offsets from its cell. The second runtime of ONNX is the reference evaluator of
the onnx package.
"""

import inspect
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Candidates
from ssdgate.heads.decoding import Columns, RawDecoding
from ssdgate.heads.head import Head, RawOutput
from ssdgate.runtimes.onnxruntime import ONNX_RUNTIME

REGISTER = """
import toy
from ssdgate.heads.registry import HEADS
from ssdgate.runtimes.registry import RUNTIMES
HEADS.insert(0, toy.ToyHead)
RUNTIMES.append(toy.EVALUATOR)
"""
CELLS = np.array([(y, x, 1, 1) for y in np.arange(0.5, 4) for x in np.arange(0.5, 4)]) / 4
CODER = BoxCoder(CELLS, np.full(4, 20.0))


@dataclass(frozen=True, kw_only=True)
class ToyHead(Head):
    name = "toy"

    @classmethod
    def recognise(cls, network):
        if [tensor.shape for tensor in network.tensors] == [(1, 6, 4, 4)]:
            return cls(tensors={"grid": network.tensors[0]}, classes=2, converter="sigmoid")
        return None

    def decode(self, values, spec, shared):
        rows = values["grid"].reshape(6, 16).T
        return RawOutput.of(Candidates(1 / (1 + np.exp(-rows[:, :2])), CODER.decode(rows[:, 2:])))

    def describe_candidates(self, spec, hints):
        return RawDecoding(
            scores=(Columns("grid", 6, 0, 2, columns_first=True),),
            boxes=(Columns("grid", 6, 2, 6, columns_first=True),),
            x_first=False,
            box_form="offsets",
            coder=CODER,
            activation="sigmoid",
        )


class Adapter:
    def __init__(self):
        import onnx

        self.facts = {"package": "onnx", "version": onnx.__version__}

    def load(self, spec, files):
        from onnx.reference import ReferenceEvaluator

        model = ReferenceEvaluator(files["model"])
        return lambda image, _: model.run(spec["outputs"], {spec["input"]: image})


EVALUATOR = replace(ONNX_RUNTIME, name="evaluator", adapter=inspect.getsource(Adapter))


def toy_model(weights):
    from onnx import TensorProto, helper, numpy_helper

    filters = np.broadcast_to(weights[..., None, None] / 256, (6, 3, 16, 16)).astype("f")
    constants = {"half": np.float32(127.5), "filters": filters}
    graph = helper.make_graph(
        [
            helper.make_node("Sub", ["image", "half"], ["centred"]),
            helper.make_node("Div", ["centred", "half"], ["scaled"]),
            helper.make_node("Conv", ["scaled", "filters"], ["grid"], strides=[16, 16]),
        ],
        "toy",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 64, 64])],
        [helper.make_tensor_value_info("grid", TensorProto.FLOAT, [1, 6, 4, 4])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return model.SerializeToString()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Python in a folder of toy models, where the command and its children know the additions."""
    site, folder = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("toys")
    (site / "toy.py").write_text(Path(__file__).read_text())
    (site / "sitecustomize.py").write_text(REGISTER)
    weights = np.random.RandomState(0).normal(0, 3, (6, 3))
    for name, own in {"a": weights, "rounded": weights.round(5), "bgr": weights[:, ::-1]}.items():
        (folder / f"{name}.onnx").write_bytes(toy_model(own))

    def python(*arguments):
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        command, env = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    python.folder = folder
    return python


def ssdgate(run, *arguments):
    result = run("-m", "ssdgate", *arguments, "--json", "report.json")
    assert result.returncode in (0, 1), result.stdout + result.stderr
    return json.loads((run.folder / "report.json").read_text())


@pytest.mark.parametrize(
    ("options", "package"),
    [([], "onnxruntime"), ([f"--runtime=evaluator={sys.executable}"], "onnx")],
)
def test_it_gets_parity_and_diagnosis(run, options, package):
    files = "a.onnx", "rounded.onnx", "bgr.onnx"
    report = ssdgate(run, "check", *files, "--reference=a.onnx", "--fuzz=3", *options)
    assert {artifact["runtime"]["package"] for artifact in report["artifacts"]} == {package}
    results = {(f["artifact"], f["outcome"], f["cause"] or f["check"]) for f in report["findings"]}
    assert {("rounded.onnx", "pass", "heads"), ("rounded.onnx", "pass", "detections")} <= results
    assert {r for r in results if r[1] == "fail"} == {("bgr.onnx", "fail", "channel-order")}


def test_it_gets_a_snippet_that_runs(run, release):
    (described,) = ssdgate(run, "inspect", "a.onnx")["artifacts"]
    (run.folder / "photo.jpg").write_bytes((release / "images" / "crowded.png").read_bytes())
    printed = run("-c", f"{described['snippet']}\nprint(len(ids) > 0, boxes.shape[1])")
    assert printed.stdout.endswith("True 4\n"), printed.stderr
