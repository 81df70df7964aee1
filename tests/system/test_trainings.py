"""Which files are compared at all, and when a repair may change one to match another."""

import shlex
import shutil
import stat
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from ssdgate.checks.alone import quantization_loses_little
from ssdgate.checks.parts import filters_are_the_references
from ssdgate.evaluation.session import Session
from ssdgate.graph.conv_weights import read_conv_weights
from ssdgate.graph.graph import Graph
from ssdgate.release.opening import open_release
from support.editing import edited_tflite
from support.mutating import convolutions
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import causes, check_all, findings, request, ssdgate


def retrained(source, target, spread):
    """Write a float TFLite file whose weights have each moved by up to this share."""
    random = np.random.RandomState(0)
    with edited_tflite(source, target) as file:
        for layer in convolutions(file):
            weights = file.floats(layer.inputs[1])
            weights *= random.uniform(1 - spread, 1 + spread, weights.shape)
    return target


def gathered(folder, *files):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def families(*paths, **options):
    parts = open_release(request(*paths, **options)).parts
    return sorted(sorted(Path(export.name).name for export in part.exports) for part in parts)


@pytest.fixture(scope="module")
def other(float_model, tmp_path_factory):
    return retrained(float_model, tmp_path_factory.mktemp("other") / "other.tflite", 0.2)


def test_other_weights_in_one_format_and_folder_are_another_training(
    float_model, uint8_model, other, tmp_path
):
    assert families(gathered(tmp_path, float_model, uint8_model, other)) == [
        ["model_float.tflite", "model_uint8.tflite"],
        ["other.tflite"],
    ]


def test_they_are_compared_once_the_user_names_them(float_model, other, tmp_path):
    folder, together = gathered(tmp_path, float_model, other), [[float_model.name, other.name]]
    assert families(*folder.iterdir()) == together
    assert families(folder, reference=folder / float_model.name) == together


def test_other_weights_in_another_precision_are_compared(uint8_model, other, tmp_path):
    assert len(families(gathered(tmp_path, uint8_model, other))) == 1


@pytest.mark.parametrize(("with_its_graph", "count"), [(False, 2), (True, 1)])
def test_two_input_sizes_are_compared_only_with_their_source(
    with_its_graph, count, release, float_model, tmp_path
):
    graphs = [release / "frozen_inference_graph.pb"] * with_its_graph
    with edited_tflite(float_model, gathered(tmp_path, float_model, *graphs) / "x.tflite") as file:
        file.main.tensors[file.main.inputs[0]].shape = [1, 640, 640, 3]
    assert len(families(tmp_path)) == count


def test_a_checkpoint_and_its_config_go_to_the_training_that_has_its_weights(
    release, float_model, other, tmp_path
):
    side_files = (release / name for name in ("pipeline.config", "label_map.pbtxt"))
    gathered(tmp_path, float_model, other, *side_files, *release.glob("checkpoint/*"))
    shares = {
        part.exports[0].short_name: (
            *map(len, (part.checkpoints, part.pipelines, part.label_maps)),
        )
        for part in open_release(request(tmp_path)).parts
    }
    assert shares == {"model_float.tflite": (1, 1, 1), "other.tflite": (0, 0, 1)}


def test_the_labels_beside_a_damaged_file_are_not_held_to_another_model(float_model, tmp_path):
    gathered(tmp_path / "shapes", float_model)
    (gathered(tmp_path / "faces") / "cut.tflite").write_bytes(float_model.read_bytes()[:999])
    (tmp_path / "faces/labels.txt").write_text("face")
    assert open_release(request(tmp_path)).label_maps == {}


@pytest.fixture(scope="module")
def onnx_model(ssd_release):
    return next(ssd_release(paths=["onnx_float"]).rglob("*.onnx"))


@pytest.fixture(scope="module")
def reports(release, float_model, uint8_model, onnx_model, other, tmp_path_factory):
    root = tmp_path_factory.mktemp("evidence")
    with edited_tflite(float_model, gathered(root / "outvoted", uint8_model) / "a.tflite") as file:
        kernel = file.floats(file.first_conv.inputs[1])
        kernel[:] = kernel[..., ::-1].copy()
    with edited_tflite(float_model, root / "outvoted/b.tflite") as file:
        file.model.description = "no mere copy"
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(gathered(root / "optimized", onnx_model) / "all.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(onnx_model, options)

    def given(*paths, **more):
        return request(*paths, images=release / "images", **more)

    return check_all(
        {
            "trainings": given(gathered(root / "trainings", float_model, other)),
            "baseline is a copy": given(float_model, baseline=gathered(root / "old", float_model)),
            "outvoted": given(root / "outvoted"),
            "optimized": given(root / "optimized"),
            "fuzzed": given(float_model, uint8_model, fuzz=2),
        }
    )


def test_separate_trainings_are_judged_alone_with_advice_on_comparing_them(reports):
    (warning,) = findings(reports["trainings"], "warn", check="evidence")
    assert (reports["trainings"].verdict, "--reference" in warning.fix) == ("inconclusive", True)


def test_a_copy_is_no_evidence_as_a_baseline_either(reports):
    (doubt,) = findings(reports["baseline is a copy"], "inconclusive", check="evidence")
    assert "is the only model" in doubt.message


def test_a_reference_that_is_outvoted_is_in_doubt(reports):
    (doubt,) = findings(reports["outvoted"], "inconclusive", check="evidence")
    assert (doubt.artifact.endswith("a.tflite"), "in doubt" in doubt.message) == (True, True)


def test_a_file_with_all_of_onnx_runtimes_optimizations_passes(reports):
    assert (reports["optimized"].verdict, causes(reports["optimized"], "warn")) == ("pass", set())


def test_a_fuzzing_rule_with_no_limit_claims_no_pass(reports):
    passes = findings(reports["fuzzed"], "pass", check="fuzz", artifact="uint8")
    assert passes
    assert not [finding for finding in passes if "reference" in finding.message]


@pytest.mark.slow
def test_an_error_in_ssdgates_own_reader_is_no_pass(float_model, uint8_model):
    def fail(*_):
        raise KeyError("an oversight")

    with closing(Session([request(float_model, uint8_model), request(uint8_model)])) as session:
        paired, alone = (survey.cases[-1] for survey in session.evaluations)
        graph = Graph([])
        graph.find = fail
        vars(paired.export.detector)["convs"] = lambda: read_conv_weights(graph, {}, fail)
        vars(alone.export.detector)["dequantized_files"] = fail
        for subject in (paired, alone):
            session.run(subject)
        said = [*filters_are_the_references(paired), *quantization_loses_little(alone)]
    assert [(f.outcome, "an oversight" in f.message) for f in said] == [("inconclusive", True)] * 2


@pytest.fixture(scope="module")
def repaired(release, float_model, onnx_model, tmp_path_factory):
    root, graph = tmp_path_factory.mktemp("grounds"), release / "frozen_inference_graph.pb"
    # Weights that have nothing in common with the model's, as those of another training.
    stranger = retrained(float_model, root / "stranger.tflite", 50)
    for name, model in (("own remains", float_model), ("foreign remains", stranger)):
        (gathered(root / name, graph) / "cut.tflite").write_bytes(model.read_bytes()[:-2000])
    gathered(root / "foreign weights", graph, stranger)
    with edited_tflite(float_model, gathered(root / "tie", float_model) / "a.tflite") as file:
        file.set_options(w_scale=2.0)
    (script := gathered(root / "plain", float_model) / "run.sh").write_text("#!/bin/sh")
    script.chmod(0o700)

    def given(*paths, **options):
        return request(*paths, images=release / "images", **options)

    names = ("own remains", "foreign remains", "foreign weights", "tie", "plain")
    wanted = {name: fixing(given(root / name), root / "out" / name) for name in names}
    wanted["two kinds"] = exporting(given(onnx_model), root / "out/kinds", "openvino", "onnx")
    return root, run_all(wanted)


@pytest.mark.slow
def test_a_file_that_is_cut_short_is_rebuilt_from_the_model_whose_weights_it_holds(repaired):
    repairs = repaired[1]["own remains"]
    assert (repairs.verdict, actions(repairs)) == ("pass", {"export"}), trouble(repairs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("foreign remains", "nothing shows that it is the same model"),
        ("foreign weights", "nothing shows that it is the same model"),
        ("tie", "nothing shows which of them is right"),
    ],
)
def test_without_evidence_no_file_is_changed(case, reason, repaired):
    root, repairs = repaired[0], repaired[1][case]
    left = [left for left in repairs.unrepaired if reason in left.reason]
    assert (repairs.verdict, "--reference" in left[0].reason) == ("fail", True)
    assert not {change.action for change in repairs.changes} - {"set-nms"}
    original = root / case / Path(left[0].artifact).name
    assert Path(left[0].artifact).read_bytes() == original.read_bytes()


@pytest.mark.slow
def test_two_formats_can_share_a_stem(repaired):
    written = {path.name for path in (repaired[0] / "out/kinds").iterdir()}
    assert written == {"model.xml", "model.bin", "model.onnx"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_what_is_written_has_ordinary_permissions(repaired):
    root = repaired[0]

    def mode(name):
        return stat.S_IMODE((root / name).stat().st_mode)

    assert mode("out/kinds") == mode("out/own remains") == mode("plain")
    assert mode("out/kinds/model.onnx") == mode("stranger.tflite")
    assert mode("out/plain/run.sh") & stat.S_IXUSR


@pytest.mark.slow
def test_a_rebuilt_onnx_file_keeps_its_metadata(release, onnx_model, tmp_path):
    model = onnx.load(onnx_model)
    for tensor in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 4):
        values = onnx.numpy_helper.to_array(tensor)
        moved = values * np.random.RandomState(0).uniform(0.9, 1.1, values.shape)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32(moved), tensor.name))
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    model.doc_string, model.model_version = "Finds shapes.", 7
    onnx.save(model, tmp_path / "stale.onnx")
    asked = request(tmp_path / "stale.onnx", reference=onnx_model, images=release / "images")
    (repairs,) = run_all({"": fixing(asked, tmp_path / "out")}).values()
    new = onnx.load(tmp_path / "out/stale.onnx")
    assert (repairs.verdict, actions(repairs), new.model_version) == ("pass", {"export"}, 7)
    assert {entry.key: entry.value for entry in new.metadata_props}["licence"] == "MIT"
    assert new.doc_string.startswith("Finds shapes.")


@pytest.mark.slow
def test_the_suggested_command_runs_on_the_same_runtime(float_model, uint8_model, tmp_path):
    with edited_tflite(uint8_model, tmp_path / "small.tflite") as file:
        file.set_options(w_scale=2.0)
    runtime = f"--runtime=tflite={sys.executable}"
    checked = ssdgate("check", float_model, "small.tflite", runtime, "--fuzz=0", cwd=tmp_path)
    _, *arguments = shlex.split(checked.stdout.splitlines()[-1])
    fixed = ssdgate(*arguments, "--fuzz=0", cwd=tmp_path)
    assert (runtime in arguments, fixed.returncode) == (True, 0), fixed.stdout + fixed.stderr
    assert sys.executable in "".join(fixed.stdout.split())
