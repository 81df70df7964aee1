"""Unusual ONNX files: how they are judged, and how they are rewritten."""

import io
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from rich.console import Console

from ssdgate.base.errors import CannotError
from ssdgate.base.remedies import ReverseChannels
from ssdgate.base.scaling import UNIT
from ssdgate.base.tolerances import Precision
from ssdgate.detection.types import Nms
from ssdgate.evaluation.session import Session
from ssdgate.formats.export_job import ExportJob, Source
from ssdgate.formats.onnx.exporting import export
from ssdgate.formats.onnx.file import ports
from ssdgate.formats.onnx.model import read
from ssdgate.formats.onnx.patching import patch
from ssdgate.graph.io_spec import IOSpec
from ssdgate.repair.session import limit_for
from ssdgate.repair.verification import interface_changes
from ssdgate.report import terminal
from support import small_onnx
from support.repairing import fixing, run_all
from support.running import causes, check_all, findings, request
from support.small_onnx import node

PIXELS = np.random.RandomState(0).randint(0, 256, (4, 32, 32, 3)).astype(np.uint8)
FEED = PIXELS[:1].transpose(0, 3, 1, 2).astype(np.float32) / 255


def save(model, path):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def run(path, feed=FEED):
    return np.concatenate(onnxruntime.InferenceSession(path).run(None, {"x": feed}), axis=-1)


def recipe(source, precision, replaces=None):
    outputs = [*zip(("encodings", "scores"), ports(onnx.load(source).graph)[1], strict=True)]
    facts = Source(
        path=source,
        format="onnx",
        spec=replace(IOSpec.of_type(layout="NCHW", scaling=UNIT), outputs=tuple(outputs)),
        size=(32, 32),
        network_scaling=UNIT,
        coder=None,
        classes=None,
        converter=None,
        nms=Nms(),
    )
    return ExportJob(
        source=facts,
        precision=precision,
        spec=IOSpec.of_type(),
        nms=Nms(),
        output=source.with_name("new.onnx"),
        replaces=replaces,
        pixels=[*PIXELS],
    )


def quantized(activations, opset):
    """Return a file that quantizes its input to this type, for a new export to replace."""
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        node("DequantizeLinear", ["codes", "scale", "zero"], ["y"]),
    ]
    constants = {"scale": np.float32(0.1), "zero": np.array(1, activations)}
    return small_onnx.build(nodes, constants, {"y": None}, opset=opset)


@pytest.mark.parametrize(
    ("source_opset", "activations", "opset", "per_channel"),
    [
        (11, "uint8", 11, False),
        (11, "uint8", 13, True),
        (13, "uint16", 21, True),
        (11, "int16", 21, True),
    ],
)
@pytest.mark.parametrize("weights_as_inputs", [False, True])
def test_a_new_quantized_file_keeps_the_old_ones_opset_and_activations(
    source_opset, activations, opset, per_channel, weights_as_inputs, tmp_path
):
    model = small_onnx.heads(opset=source_opset, weights_as_inputs=weights_as_inputs)
    source = save(model, tmp_path / "float.onnx")
    old = save(quantized(activations, opset), tmp_path / "old.onnx")
    export(wanted := recipe(source, Precision.INT8, old))
    new = onnx.load(wanted.output)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in new.graph.initializer}
    zeros = [stored[n.input[2]] for n in new.graph.node if n.op_type == "QuantizeLinear"]
    assert {zero.dtype.name for zero in zeros} == {activations}
    assert (stored["boxes_w_scale"].size > 1) is per_channel
    assert next(o.version for o in new.opset_import if not o.domain) == opset
    np.testing.assert_allclose(run(wanted.output), run(source), atol=0.05)


def test_the_opset_is_raised_if_the_weights_need_a_scale_for_each_filter(tmp_path):
    source = save(small_onnx.heads(opset=11), tmp_path / "float.onnx")
    old = save(quantized("uint8", 11), tmp_path / "old.onnx")
    export(wanted := replace(recipe(source, Precision.INT8, old), may_raise_opset=True))
    stored = {tensor.name: tensor for tensor in onnx.load(wanted.output).graph.initializer}
    assert numpy_helper.to_array(stored["boxes_w_scale"]).size > 1
    changes = interface_changes(read(source), read(wanted.output))
    assert "It now has opset 13 instead of opset 11." in changes


def test_a_16_bit_file_is_not_replaced_by_one_of_a_newer_opset(tmp_path):
    source = save(small_onnx.heads(), tmp_path / "float.onnx")
    old = save(quantized("uint16", 13), tmp_path / "old.onnx")
    with pytest.raises(CannotError, match="only at opset 21"):
        export(recipe(source, Precision.INT8, old))


@pytest.mark.parametrize("ir_version", [3, 4])
def test_fp16_from_a_source_that_lists_its_weights_as_inputs(ir_version, tmp_path):
    model = small_onnx.heads(opset=8, ir_version=ir_version, weights_as_inputs=True)
    source = save(model, tmp_path / "float.onnx")
    export(wanted := recipe(source, Precision.FLOAT16))
    new = onnx.load(wanted.output)
    onnx.checker.check_model(new)
    assert {t.data_type for t in new.graph.initializer if t.dims[1:]} == {TensorProto.FLOAT16}
    np.testing.assert_allclose(run(wanted.output), run(source), atol=2e-3)


def test_a_mended_file_of_ir_3_keeps_its_weights_constant(tmp_path, capfd):
    model = small_onnx.heads(opset=8, ir_version=3, weights_as_inputs=True)
    path = save(model, tmp_path / "model.onnx")
    expected = run(path, FEED[:, ::-1].copy())
    patch(path, ReverseChannels())
    onnx.checker.check_model(path)
    assert onnxruntime.InferenceSession(path).get_overridable_initializers() == []
    np.testing.assert_allclose(run(path), expected, atol=1e-6)
    assert capfd.readouterr().err == ""


def test_a_converters_time_limit_grows_with_the_model_and_the_images(tmp_path):
    small = save(small_onnx.heads(), tmp_path / "small.onnx")
    large = tmp_path / "large.onnx"
    onnx.save(small_onnx.heads(classes=13_650), large, save_as_external_data=True)  # 10 MB
    assert 180 < limit_for(small, ReverseChannels()) < 181
    assert limit_for(large, ReverseChannels()) == pytest.approx(780, abs=1)
    assert limit_for(recipe(large, Precision.INT8)) > limit_for(large)


def with_a_last_step(kind, threshold):
    """Return raw heads that also run an operator on the pixels that are above a threshold."""
    model = small_onnx.heads()
    model.graph.node[2].output[0] = "offsets"
    operand = {"Gather": np.array(0), "TopK": np.array([1])}[kind]
    constants = {"threshold": np.float32(threshold), "operand": operand, "zero": np.float32(0)}
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    model.graph.node.extend(
        [
            node("Greater", ["x", "threshold"], ["bright"]),
            node("Reshape", ["bright", "flat"], ["chosen"]),
            node("Compress", ["x", "chosen"], ["found"]),
            node(kind, ["found", "operand"], ["first", "place"][: 1 + (kind == "TopK")]),
            node("Mul", ["first", "zero"], ["nothing"]),
            node("Add", ["offsets", "nothing"], ["boxes"]),
        ]
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array([-1]), "flat"))
    return model


@pytest.mark.parametrize(
    ("kind", "threshold", "outcome", "words"),
    [
        ("Gather", 0, "fail", "It reads an empty tensor"),
        ("TopK", 0, "fail", "It runs on some images, but fails on others"),
        ("Gather", 1000, "fail", "It reads an empty tensor"),
        ("TopK", 1000, "inconclusive", "The onnxruntime runtime refuses it"),
    ],
)
def test_a_file_that_crashes_when_it_finds_nothing_is_at_fault(
    kind, threshold, outcome, words, tmp_path
):
    path = save(with_a_last_step(kind, threshold), tmp_path / "model.onnx")
    with closing(Session([request(path)])) as session:
        (survey,) = session.evaluations
        survey.run(survey.cases)
    problem = survey.cases[0].problem
    assert (problem.outcome, str(problem)[: len(words)]) == (outcome, words)


@pytest.mark.slow
def test_wrong_boxes_with_channels_first_fail_as_tensors(tmp_path):
    model = small_onnx.heads(channels_first=True, classes=80)
    reference, copy = save(model, tmp_path / "a.onnx"), tmp_path / "b.onnx"
    model.doc_string = "another export"
    save(model, copy)
    # Only anchors beyond the first four are wrong.
    shift = np.float32(np.arange(625) >= 4)
    model.graph.initializer.append(numpy_helper.from_array(shift * 5, "shift"))
    model.graph.node[2].output[0] = "right"
    model.graph.node.append(node("Add", ["right", "shift"], ["boxes"]))
    wrong = save(model, tmp_path / "c.onnx")
    reports = check_all({p: request(reference, p, reference=reference) for p in (copy, wrong)})
    assert (reports[copy].verdict, reports[wrong].verdict) == ("pass", "fail")
    (failure,) = findings(reports[wrong], "fail")
    assert (failure.measure, "in boxes" in failure.message) == ("tensor error", True)


@pytest.mark.slow
def test_check_and_fix_name_the_models_that_they_do_not_run(tmp_path):
    folder, out = tmp_path / "release", tmp_path / "out"
    save(small_onnx.heads(), folder / "detector.onnx")
    save(small_onnx.classifier(), folder / "classifier.onnx")
    (folder / "m.param").write_text("7767517\n1 1\nInput data 0 1 data\n")
    (folder / "m.bin").write_bytes(bytes(16))
    checked = check_all({"check": request(folder)})["check"]
    for report in (checked, run_all({"fix": fixing(request(folder), out)})["fix"]):
        assert (report.verdict, causes(report)) == ("inconclusive", set())
        (finding,) = findings(report, artifact="m.param")
        assert finding.cause == "cannot-run"
        # A model that was not run is no evidence for the other.
        assert any("is the only model" in f.message for f in findings(report, "inconclusive"))
        terminal.show(report, Console(file=(shown := io.StringIO()), width=200))
        assert "classifier.onnx: It was set aside" in shown.getvalue()
    assert {f.name: f.read_bytes() for f in out.iterdir()} == {
        f.name: f.read_bytes() for f in folder.iterdir()
    }
