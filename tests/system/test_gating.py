"""Baselines, latency budgets, accuracy and the config's policies."""

import shutil

import numpy as np
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.release.opening import open_release
from support.editing import edited_tflite, strip_postprocessing, write_doubled_tflite
from support.running import causes, check_all, findings, request, ssdgate

pytestmark = pytest.mark.slow

CONFIGS = {
    "waived": "[[waiver]]\ncause = 'detection-cap'\nartifact = 'ca?'\nreason = 'One will do.'",
    "waiver of another file": "[[waiver]]\ncause = 'detection-cap'\nartifact = 'x'\nreason = 'a'",
    "waived reference": "[[waiver]]\ncheck = 'scores'\nreason = 'It has always done that.'",
    "required": "required_formats = ['tflite', 'openvino']",
    "tolerance": "[tolerances.8-bit]\nscore_error = 0.0001",
    "floor": "[accuracy]\nmin_map = 0.99",
    "ratio": "max_latency_ratio = 0.01",
    "pinned": "[[artifact]]\npath = 'cap'\nsize = [300, 300]\ndtype = 'uint8'",
}


@pytest.fixture(scope="module")
def reports(release, other_paths, float_model, uint8_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gating")
    truth = {"images": release / "images", "annotations": release / "annotations.json"}
    with edited_tflite(float_model, folder / "cap") as file:
        file.set_options(max_detections=1)
    with edited_tflite(float_model, folder / "retrained") as file:
        file.floats(file.first_conv.inputs[1])[:] *= 1.02
    with edited_tflite(float_model, folder / "worse") as file:
        file.floats(file.postprocess.inputs[2])[:, 2:] *= 1.3
    with edited_tflite(float_model, folder / "newer") as file:
        file.model.operatorCodes[0].version = 5
    with edited_tflite(float_model, folder / "flooded") as file:
        file.set_options(use_regular_nms=True, max_detections=800, detections_per_class=300)
    with edited_tflite(float_model, folder / "nan") as file:
        file.floats(file.postprocess.inputs[2])[0] = np.nan
    strip_postprocessing(float_model, folder / "raw")
    write_doubled_tflite(float_model, folder / "doubled", times=4)
    for name, labels in (("before", "red\ngreen\nblue"), ("after", "green\nred\nblue")):
        (folder / name).mkdir()
        shutil.copy(float_model, folder / name)
        (folder / name / "labels.txt").write_text(labels)
    (few := folder / "few").mkdir()
    shutil.copy(release / "images" / "crowded.png", few)
    for name, text in CONFIGS.items():
        (folder / f"{name}.toml").write_text(text)

    def configured(name, other, **options):
        options = {"images": release / "images"} | options
        return request(float_model, other, config=folder / f"{name}.toml", **options)

    return check_all(
        {
            "TF2 order": request(
                other_paths / "tflite" / "model_tf2_float.tflite", baseline=float_model
            ),
            "uint8 for float": request(uint8_model, baseline=float_model),
            "newer runtime": request(folder / "newer", baseline=float_model),
            "classes moved": request(folder / "after", baseline=folder / "before"),
            "retrained": request(folder / "retrained", baseline=float_model),
            "no counterpart": request(release / "openvino", baseline=float_model),
            "less accurate": request(folder / "worse", baseline=float_model, **truth),
            "raw baseline": request(float_model, baseline=folder / "raw", **truth),
            "waived reference": configured(
                "waived reference", uint8_model, reference=folder / "nan"
            ),
            "waived alone": request(
                folder / "nan", config=folder / "waived reference.toml", **truth
            ),
            "more work": request(folder / "doubled", baseline=float_model),
            "flooded": request(folder / "flooded", baseline=float_model),
            "accurate": request(float_model, uint8_model, **truth),
            "lone": request(float_model, **truth),
            "one cause": request(folder / "worse", reference=float_model, **truth),
            "few": request(float_model, uint8_model, **truth | {"images": few}),
            "floor": configured("floor", uint8_model, **truth),
            **{
                name: configured(name, folder / "cap")
                for name in ("waived", "waiver of another file", "pinned")
            },
            **{name: configured(name, uint8_model) for name in ("required", "tolerance", "ratio")},
        }
    )


@pytest.mark.parametrize(
    ("case", "check", "expected"),
    [
        ("TF2 order", "baseline", {"output-order"}),
        ("uint8 for float", "baseline", {"input-type", "version-skew"}),
        ("newer runtime", "baseline", {"version-skew"}),
        ("classes moved", "baseline", {"label-map"}),
        ("less accurate", "accuracy", {"accuracy-drop"}),
        ("one cause", "accuracy", {"anchors"}),
        ("floor", "accuracy", {"accuracy-drop"}),
        ("required", "evidence", {"missing-format"}),
        ("tolerance", "heads", {"unexplained"}),
        ("pinned", "contract", {"input-size", "input-type"}),
        ("ratio", "latency", {"too-slow"}),
    ],
)
def test_it_fails(case, check, expected, reports):
    assert {finding.cause for finding in findings(reports[case], "fail", check=check)} == expected


@pytest.mark.parametrize("case", ["retrained", "accurate", "lone", "waived"])
def test_it_passes(case, reports):
    assert reports[case].verdict == "pass", findings(reports[case])


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("few", "too few. It takes"),
        ("no counterpart", "to replace"),
        ("waived reference", "No export was compared"),
        ("waived alone", "a waiver does not change that"),
    ],
)
def test_it_is_inconclusive(case, words, reports):
    assert reports[case].verdict == "inconclusive"
    assert any(words in finding.message for finding in findings(reports[case], "inconclusive"))


def test_map_is_no_pass_if_the_baseline_has_none(reports):
    (finding,) = (f for f in findings(reports["raw baseline"], check="accuracy") if f.fix)
    assert (finding.outcome, "not compared with its baseline" in finding.message) == (
        "inconclusive",
        True,
    )


@pytest.mark.parametrize(
    ("case", "fix"), [("more work", "Quantize it"), ("flooded", "score threshold")]
)
def test_too_slow_says_where_the_time_goes(case, fix, reports):
    (failure,) = findings(reports[case], "fail", check="latency")
    assert (failure.cause, fix in failure.fix) == ("too-slow", True)


def test_waiver_shows_with_its_reason_and_warns_when_it_matches_nothing(reports):
    (waived,) = findings(reports["waived"], "waived")
    assert waived.waiver.endswith("One will do.")
    assert causes(reports["waiver of another file"]) == {"detection-cap"}
    assert "matches nothing" in findings(reports["waiver of another file"], "warn")[-1].message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\nexclud = []", "line 2: 'exclud' is not known at the top. Did you mean exclude"),
        (
            "[accuracy]\n\nmin_mAP = 1",
            "line 3: 'min_mAP' is not known in accuracy. Did you mean min_map",
        ),
        ("[[waiver]]\nreason = 'a'\ncause = 'nms_mode'", "line 3: .* Did you mean nms-mode"),
        ("[[waiver]]\nreason = ' '\ncause = 'nms-mode'", "needs a reason"),
        ("targets = ['tflite']", "is not a target"),
    ],
)
def test_bad_config_is_refused_with_its_place(text, words, float_model, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        open_release(request(float_model, config=tmp_path / "c.toml"))


def test_init_pins_the_contracts_and_keeps_what_the_user_wrote(release, other_paths, tmp_path):
    folder = shutil.copytree(release / "tflite", tmp_path / "r")
    assert ssdgate("init", folder).returncode == 0
    assert ssdgate("init", folder).returncode == 2
    config = folder / "ssdgate.toml"
    assert "max_latency_ratio" in config.read_text()
    mine = "\n# Ours.\n[accuracy]\nmin_map = 0.25\n"
    config.write_text(config.read_text().replace('dtype = "uint8"', 'dtype = "int8"') + mine)
    assert ssdgate("init", folder, "--force").returncode == 0
    assert mine in config.read_text()
    changed = shutil.copytree(folder, tmp_path / "changed")
    shutil.copy(other_paths / "tflite" / "model_tf2_float.tflite", changed / "model_float.tflite")
    reports = check_all({"same": request(folder), "changed": request(changed)})
    assert (reports["same"].verdict, causes(reports["changed"])) == ("pass", {"output-order"})
