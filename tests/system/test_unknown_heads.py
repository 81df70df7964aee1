"""Outputs in a layout that is not known are compared as tensors."""

import json

import numpy as np
import pytest

from support.editing import edited_tflite
from support.mutating import convolutions
from support.running import causes, check_all, findings, inspect, request


def by_feature_map(source, target, change=lambda file: None):
    """Cut after the last convolutions, as compilers for accelerators want it."""
    with edited_tflite(source, target) as file:
        change(file)
        needed, pending, convs = [], [*file.postprocess.inputs[:2]], convolutions(file)
        while pending:
            op = next((op for op in file.main.operators if pending[-1] in op.outputs), None)
            pending.pop()
            needed += [op] if op in convs else []
            pending += [*op.inputs] if op and op not in convs else []
        kept = file.main.operators[: 1 + max(map(file.main.operators.index, needed))]
        file.main.operators, file.main.outputs = kept, [op.outputs[0] for op in needed]
        for number, index in enumerate(file.main.outputs):
            file.main.tensors[index].name = f"Identity_{number}"
    return target


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.fixture(scope="module")
def reports(release, float_model, uint8_model, folder):
    def swap_channels(file):
        kernel = file.floats(file.first_conv.inputs[1])
        kernel[:] = kernel[..., ::-1].copy()

    def dilate(file):
        file.first_conv.builtinOptions.dilationWFactor = 9

    def spoil(file):
        file.floats(convolutions(file)[-1].inputs[2])[0] = np.nan

    maps = by_feature_map(float_model, folder / "float")
    quantized = by_feature_map(uint8_model, folder / "uint8")
    graph = release / "frozen_inference_graph.pb"
    with edited_tflite(maps, folder / "one short") as file:
        file.main.outputs = file.main.outputs[1:]

    def given(*paths):
        return request(*paths, images=release / "images", fuzz=3)

    return check_all(
        {
            "with a graph": given(graph, maps),
            "8-bit with a graph": given(graph, quantized),
            "with each other": given(maps, quantized),
            "bgr": given(graph, by_feature_map(float_model, folder / "bgr", swap_channels)),
            "dilated": given(graph, by_feature_map(float_model, folder / "dilated", dilate)),
            "nan": given(by_feature_map(float_model, folder / "nan", spoil)),
            "one short": given(maps, folder / "one short"),
            "alone": given(maps),
        }
    )


@pytest.mark.parametrize("case", ["with a graph", "8-bit with a graph", "with each other"])
def test_heads_of_each_feature_map_agree(case, reports):
    (finding,) = findings(reports[case], check="heads")
    assert (reports[case].verdict, finding.measure) == ("pass", "tensor error")
    assert findings(reports[case], "warn", check="shapes")


@pytest.mark.parametrize(("case", "cause"), [("bgr", "channel-order"), ("dilated", "unexplained")])
def test_other_values_fail(case, cause, reports):
    assert causes(reports[case]) == {cause}


def test_values_must_be_finite(reports):
    assert "not finite" in findings(reports["nan"], "fail", check="scores")[0].message


@pytest.mark.parametrize("case", ["one short", "alone"])
def test_what_has_no_partner_is_no_pass(case, reports):
    assert reports[case].verdict == "inconclusive"


def test_inspect_lists_them(reports, folder, tmp_path):
    assert inspect(tmp_path, folder / "uint8") == (0, [])
    (described,) = json.loads((tmp_path / "report.json").read_text())["artifacts"]
    assert [port["quantization"] is not None for port in described["outputs"]] == [True] * 6
