"""ONNX and PyTorch files that must not be run, or not as they are."""

import pickle
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ssdgate import api
from ssdgate.base.errors import UsageError
from ssdgate.release.opening import open_release
from support.running import request


def raw_heads(*more_nodes):
    nodes, constants = [*more_nodes], []
    for name, width in (("boxes", 4), ("cls_logits", 3)):
        nodes += [
            helper.make_node("Conv", ["x", f"{name}_w"], [f"{name}_map"]),
            helper.make_node("Reshape", [f"{name}_map", f"{name}_shape"], [name]),
        ]
        stored = {"w": np.ones((width, 3, 8, 8), np.float32), "shape": np.array([1, -1, width])}
        constants += [numpy_helper.from_array(v, f"{name}_{key}") for key, v in stored.items()]

    def port(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    outputs = [port("boxes", 1, 625, 4), port("cls_logits", 1, 625, 3)]
    graph = helper.make_graph(nodes, "ssd", [port("x", 1, 3, 32, 32)], outputs, constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def answer(path):
    inspection = api.inspect(path)
    return inspection.verdict, {finding.cause for finding in inspection.findings} - {None}


@pytest.fixture
def with_its_data(tmp_path):
    (model := tmp_path / "release" / "model.onnx").parent.mkdir()
    onnx.save(raw_heads(), model, save_as_external_data=True, location="weights")
    assert answer(model) == ("pass", set())
    return model


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "missing"])
def test_external_data_must_lie_inside_its_folder(way, with_its_data, tmp_path):
    outside = with_its_data.with_name("weights").rename(tmp_path / "weights")
    location = {"relative": "../weights", "absolute": str(outside)}.get(way, "weights")
    if way == "link":
        with_its_data.with_name("weights").symlink_to(outside)
    model = onnx.load(with_its_data, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    with_its_data.write_bytes(model.SerializeToString())
    assert answer(with_its_data) == ("fail", {"corrupt-file"})


@pytest.mark.parametrize(("op", "domain"), [("Decode", "vendor"), ("EPContext", "com.microsoft")])
def test_a_custom_operator_cannot_run(op, domain, tmp_path):
    onnx.save(raw_heads(helper.make_node(op, ["x"], ["y"], domain=domain)), tmp_path / "m.onnx")
    assert answer(tmp_path) == ("inconclusive", {"cannot-run"})


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = helper.make_node("Again", ["x"], ["y"], domain="local")
    model = raw_heads(call)
    model.functions.append(helper.make_function("local", "Again", ["x"], ["y"], [call], []))
    onnx.save(model, tmp_path / "m.onnx")
    assert answer(tmp_path) == ("fail", {"corrupt-file"})


def test_without_the_onnx_package_it_says_what_to_install(with_its_data, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    (finding,) = api.inspect(with_its_data).findings
    assert (finding.outcome, "pip install" in finding.fix) == ("inconclusive", True)


def test_a_pickle_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    (tmp_path / "model.pt").write_bytes(pickle.dumps(Trap(), 2))
    (finding,) = api.inspect(tmp_path).findings
    assert (finding.outcome, "torch.onnx.export" in finding.fix) == ("inconclusive", True)
    assert not (tmp_path / "opened").exists()


def test_an_exact_entry_overrules_wildcards_and_two_wildcards_may_not_clash(tmp_path):
    def declared(*entries):
        text = "".join(f'[[artifact]]\npath = "{p}"\nchannels = "{c}"\n' for p, c in entries)
        (tmp_path / "ssdgate.toml").write_text(text)
        return [export.declared.channels for export in open_release(request(tmp_path)).exports]

    for name in "ab":
        onnx.save(raw_heads(), tmp_path / f"{name}.onnx")
    assert declared(("b.onnx", "rgb"), ("*.onnx", "bgr")) == ["bgr", "rgb"]
    with pytest.raises(UsageError, match="declared twice"):
        declared(("a*", "rgb"), ("*.onnx", "bgr"))
    with pytest.raises(UsageError, match="no model at"):
        declared(("*.tflite", "rgb"))
