"""A feature pyramid's upsampling becomes a resize for the Edge TPU, and gives the same values."""

import shutil

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from ssdgate import api
from ssdgate.base.remedies import UpsampleByResize
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.file import File
from ssdgate.formats.tflite.patching import patch
from ssdgate.release.request import Target
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import findings, request

FPN = "tf2/healthy/tflite/model_uint8.tflite"
SPREAD, TILED = [1, 4, 1, 4, 1, 25], [1, 4, 2, 4, 2, 25]


def on_the_edge_tpu(model):
    (finding,) = findings(api.inspect(model, targets=["edgetpu"]), check="target")
    return finding


def heads(model, corpus):
    """Return the box offsets and scores of every anchor, from the bare interpreter."""
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    with Image.open(corpus / "tf2/images/test_005.jpg") as picture:
        pixels = np.array(picture.convert("RGB").resize(port["shape"][2:0:-1].tolist()))
    interpreter.set_tensor(port["index"], pixels[None])
    interpreter.invoke()
    return [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]


def ending_at_its_heads(source, target):
    model = EditableModel(source.read_bytes())
    model.main.outputs, model.root.signatureDefs = model.postprocess.inputs[:2], None
    target.write_bytes(model.pack())
    return target


def upsampled_by(form, corpus, target):
    """Write the model with its first upsampling, from 4x4 to 8x8, in another form."""
    model = EditableModel((corpus / FPN).read_bytes())
    first, second = model.operators("PACK")[:2]
    last = next(op for op in model.operators("RESHAPE") if op.inputs[0] == second.outputs[0])
    source, added = first.inputs[0], []

    def step(kind, inputs, shape, **options):
        result = model.add_tensor(kind, shape, "int8")
        model.tensors[result].quantization = model.tensors[source].quantization
        added.append(model.operator(kind, inputs, [result], **options))
        return result

    def numbers(values):
        return model.add_constant("numbers", np.array(values, "i4"))

    def times(factor, **options):
        values = np.full([1, 1, 2, 1, 2, 1], factor, "f")
        ones = model.add_quantized("ones", values, "int8", np.array(factor / 127))
        return step("MUL", [spread, ones], TILED, version=2, options="MulOptions", **options)

    spread = step("RESHAPE", [source, numbers(SPREAD)], SPREAD)
    forms = {
        "tiling": lambda: step("TILE", [spread, numbers([1, 1, 2, 1, 2, 1])], TILED, version=3),
        "ones": lambda: times(1),
        "twos": lambda: times(2),
        "ones and a ReLU": lambda: times(1, fusedActivationFunction=1),
        "whole maps side by side": lambda: step(
            "TILE", [spread, numbers([1, 2, 1, 2, 1, 1])], [1, 8, 1, 8, 1, 25], version=3
        ),
    }
    last.inputs[0] = forms[form]()
    place = model.main.operators.index(last)
    model.main.operators[place:place] = added
    target.write_bytes(model.pack())
    return target


def assert_is_patched_without_a_change(model, corpus, folder):
    assert on_the_edge_tpu(model).remedy == UpsampleByResize()
    patch(patched := shutil.copyfile(model, folder / "patched.tflite"), UpsampleByResize())
    assert on_the_edge_tpu(patched).outcome == "pass"
    names = [name for name, _ in File(patched.read_bytes()).operators]
    assert (names.count("RESIZE_NEAREST_NEIGHBOR"), "PACK" in names) == (2, False)
    before, after = (
        heads(ending_at_its_heads(file, folder / "heads.tflite"), corpus)
        for file in (model, patched)
    )
    assert np.ptp(before[1]) > 0.1
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("model", [FPN, "public/models/fpnlite_tf2_retrained/detect_quant.tflite"])
def test_the_upsampling_of_an_fpnlite_becomes_a_resize(model, corpus, tmp_path):
    assert_is_patched_without_a_change(corpus / model, corpus, tmp_path)


@pytest.mark.parametrize("form", ["tiling", "ones"])
def test_other_forms_of_upsampling_become_a_resize(form, corpus, tmp_path):
    model = upsampled_by(form, corpus, tmp_path / "model.tflite")
    assert_is_patched_without_a_change(model, corpus, tmp_path)


@pytest.mark.parametrize("form", ["twos", "ones and a ReLU", "whole maps side by side"])
def test_what_computes_something_else_is_not_taken_for_a_resize(form, corpus, tmp_path):
    finding = on_the_edge_tpu(upsampled_by(form, corpus, tmp_path / "model.tflite"))
    assert (finding.outcome, finding.remedy) == ("fail", None)


def test_a_result_with_its_own_range_is_quantized_again(corpus, tmp_path):
    model = EditableModel(upsampled_by("ones", corpus, tmp_path / "ones").read_bytes())
    (product,) = model.operators("MUL")
    reshape = next(op for op in model.operators("RESHAPE") if op.inputs[0] == product.outputs[0])
    stored = model.tensors[product.inputs[0]].quantization
    for tensor in (*product.outputs, *reshape.outputs):
        model.set_quantization(tensor, stored.scale, stored.zeroPoint[0] + 1)
    (tmp_path / "model.tflite").write_bytes(model.pack())
    assert_is_patched_without_a_change(tmp_path / "model.tflite", corpus, tmp_path)


@pytest.mark.slow
def test_fix_and_export_write_an_fpnlite_for_the_edge_tpu(corpus, tmp_path):
    options = {"images": corpus / "tf2/images", "targets": (Target("edgetpu"),)}
    source = request(corpus / "tf2/healthy/tflite/model_float.tflite", **options)
    jobs = {
        "fix": fixing(request(corpus / FPN, **options), tmp_path / "fix"),
        "export": exporting(source, tmp_path / "export", "tflite-uint8"),
    }
    for name, report in run_all(jobs).items():
        assert (report.verdict, trouble(report)) == ("pass", [])
        assert "upsample-by-resize" in actions(report)
        assert on_the_edge_tpu(tmp_path / name).outcome == "pass"
