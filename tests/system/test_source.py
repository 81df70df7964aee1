"""One generated export beside checkpoints, and what its twin adds."""

import re
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from generators.faults import checkpoints
from generators.faults.catalogue import recipe_for
from generators.faults.recipe import plant
from generators.paths import PATHS
from generators.release import start_converter, write_release
from generators.specs import SPECS
from support.editing import edited_graph, edited_tflite
from support.mutating import class_heads, convolutions
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow

FAULTS = ("anchors", "box-coder", "score-converter", "input-size", "channel-order", "box-order")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A release, each fault's export of it, and a training folder whose last step is its own."""
    root = tmp_path_factory.mktemp("source")
    with closing(start_converter()) as converter:
        paths = [PATHS["tflite_float"], PATHS["tflite_uint8"], PATHS["frozen_graph"]]
        source = write_release(root / "healthy", SPECS["mobilenet_v1"], 0, paths, converter)
        recipes = {
            name: recipe_for([name]) for name in (*FAULTS, "quantization-loss", "dead-class")
        }
        recipes["stale"] = replace(recipe_for(["weights-differ"]), path=PATHS["tflite_uint8"])
        for name, recipe in recipes.items():
            plant(shutil.copytree(root / "healthy", root / "planted"), source, recipe, converter)
            (root / name).mkdir()
            export = root / "planted" / recipe.path.file
            for file in (export, *export.parent.glob("*.bin")):
                shutil.copy(file, root / name)
            shutil.rmtree(root / "planted")
        for step, weights in ((9, checkpoints.earlier(source.model)), (10, source.model.weights)):
            converter.call("checkpoint.save", weights, root / "training" / f"ckpt-{step}")
    return root


@pytest.fixture(scope="module")
def reports(root):
    healthy, training = root / "healthy", root / "training"
    config, graph = healthy / "pipeline.config", healthy / "frozen_inference_graph.pb"
    float_model, uint8_model = (healthy / f"tflite/model_{n}.tflite" for n in ("float", "uint8"))
    damaged = shutil.copytree(healthy / "checkpoint", root / "damaged")
    data = next(damaged.glob("*.data-*"))
    data.write_bytes(data.read_bytes()[::-1])
    with edited_graph(graph, root / "twice") as edited:
        edited.node("Postprocessor/convert_scores").name = "once"
        edited.add("Postprocessor/convert_scores", "Sigmoid", "once", T="FLOAT")
    with edited_tflite(float_model, root / "no background") as file:
        for head in class_heads(file):
            file.floats(head.inputs[2])[:] += 100
    with edited_tflite(uint8_model, root / "dilated") as file:
        convolutions(file)[0].builtinOptions.dilationWFactor = 9

    def given(*paths, **options):
        return request(*paths, images=healthy / "images", **options)

    source = healthy / "checkpoint", config
    return check_all(
        {
            "float": given(float_model, *source),
            "uint8": given(uint8_model, *source),
            **{n: given(root / n, *source) for n in (*FAULTS, "stale", "dead-class")},
            "no config": given(float_model, healthy / "checkpoint"),
            "damaged": given(float_model, damaged, config),
            "newest": given(uint8_model, training, config),
            "older": given(root / "stale", training, config),
            "chosen": given(root / "stale", training, config, reference=training / "ckpt-10"),
            "stale reference": given(root / "anchors", uint8_model, *source),
            "quantization-loss": given(root / "quantization-loss"),
            "quantized badly": given(graph, root / "quantization-loss"),
            "wrong in float": given(graph, root / "dilated"),
            "twice": given(root / "twice"),
            "no background": given(root / "no background"),
        }
    )


@pytest.mark.parametrize("case", ["float", "uint8", "newest"])
def test_one_export_passes_beside_what_it_was_made_from(case, reports):
    assert reports[case].verdict == "pass"
    assert "weights-differ" not in causes(reports[case], "warn")


@pytest.mark.parametrize("case", [*FAULTS, "stale", "dead-class", "chosen"])
def test_each_fault_is_named(case, reports):
    assert causes(reports[case]) == {case if case in FAULTS else "weights-differ"}
    assert {finding.check for finding in findings(reports[case], "fail")} == {"source"}


def test_it_says_which_checkpoint_and_warns_of_an_older_one(reports):
    assert "ckpt-10" in findings(reports["newest"], "pass", check="source")[0].message
    (warning,) = findings(reports["older"], "warn", check="source")
    assert reports["older"].verdict == "pass"
    assert re.search("from .*ckpt-9.*ckpt-10.* is newer", warning.message)


@pytest.mark.parametrize(
    ("case", "words"),
    [("no config", "with its pipeline.config"), ("damaged", "cut short, damaged")],
)
def test_half_a_source_is_no_pass(case, words, reports):
    (finding,) = findings(reports[case], "inconclusive")
    assert reports[case].verdict == "inconclusive"
    assert words in str(finding)


def test_a_sound_export_is_not_blamed_for_its_reference(reports):
    failed = {finding.artifact for finding in findings(reports["stale reference"], "fail")}
    assert [name.rpartition("/")[2] for name in failed] == ["model_float.tflite"]


def test_real_quantization_loss_fails_alone_and_names_its_layers(reports):
    (failure,) = findings(reports["quantization-loss"], "fail")
    assert (failure.check, failure.cause) == ("twin", "quantization-loss")
    assert "Quantizing FeatureExtractor/" in failure.message


def test_beside_a_reference_the_twin_tells_whether_quantization_is_at_fault(reports):
    badly, *_ = findings(reports["quantized badly"], "fail", check="heads")
    assert (badly.cause, badly.after < badly.limit < badly.measured) == ("quantization-loss", True)
    wrong, *_ = findings(reports["wrong in float"], "fail", check="heads")
    assert wrong.cause == "unexplained"
    assert "not in its calibration" in wrong.message


def test_scores_that_cannot_be_probabilities_fail(reports):
    assert causes(reports["twice"]) == {"score-converter"}
    assert any(
        "nothing is background" in f.message for f in findings(reports["no background"], "fail")
    )
