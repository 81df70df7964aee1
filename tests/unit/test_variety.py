"""Each varied model has the variation that it claims, and each property can be broken."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from generators import oracle
from generators.model import Conv
from generators.variety import properties
from generators.variety.exports import EXPORTS
from generators.variety.models import Training, examples_for, train
from generators.variety.strategies import Unrelated, plan_for
from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.report.model import Images, verdict_of
from ssdgate.report.repairs import Change, Repairs

STYLES = ("mobilenet_v1", "mobilenet_v2", "fpnlite", "torchvision")
SSD_EXPORTS = {name for name in EXPORTS if "yolo" not in name}
VARIATIONS = {
    "decayed layers",
    "dead channels",
    "unreached feature maps",
    "layers of equal shape",
    "layers of equal weights",
    "one class",
    "ninety classes",
    "non-square input",
    "saturated logits",
    "tensors out of order",
}


def convolutions(model):
    return [layer for layer in model.layers if isinstance(layer, Conv)]


def render_scenes(training, model, count=2):
    planted = examples_for(training, model, count).scenes.values()
    return [each.scene.render(training.size) for each in planted]


def test_a_seed_and_a_number_decide_the_release():
    assert plan_for(1, 7) == plan_for(1, 7)
    assert len({plan_for(1, 7), plan_for(1, 8), plan_for(2, 7)}) == 3


@pytest.mark.slow
def test_the_long_run_draws_every_variation_export_and_unrelated_model():
    plans = [plan_for(0, number) for number in range(300)]
    variations = Counter(name for plan in plans for name in plan.variations)
    assert variations.keys() == VARIATIONS
    assert min(variations.values()) >= 30
    assert {name for plan in plans for name in plan.contents} == {*SSD_EXPORTS, "checkpoint"}
    assert {plan.training.style for plan in plans} == {*STYLES}
    assert len({plan.unrelated.kind for plan in plans if plan.unrelated}) == 3
    assert min(len(plan.contents) for plan in plans) == 2


@pytest.mark.slow
def test_the_yolo_run_draws_every_head_and_export():
    plans = [plan_for(0, number, yolo=True) for number in range(60)]
    assert {plan.training.style for plan in plans} == {"yolo_v8", "yolo_v5", "yolox"}
    assert {name for plan in plans for name in plan.contents} == EXPORTS.keys() - SSD_EXPORTS


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("decayed", ["heads", "branches"])
def test_decayed_layers_are_near_1e_30(style, decayed):
    model = train(Training(style=style, unreached_maps=1, decayed=decayed))
    largest = {layer.name: abs(model.weights[layer.kernel]).max() for layer in convolutions(model)}
    tiny = {name for name, value in largest.items() if 1e-32 < value < 1e-29}
    heads = {model.box_layers[-1], model.class_layers[-1]}
    if style == "fpnlite":
        assert tiny == {"FeatureExtractor/fpn/top_down_0/smoothing"}
    else:
        assert tiny == heads if decayed == "heads" else tiny > heads


@pytest.mark.parametrize("style", STYLES)
def test_dead_channels_are_zero_on_every_image(style):
    def silent_channels(training):
        model = train(training)
        maps = [oracle.activations(model, image) for image in render_scenes(training, model)]
        peaks = (np.abs([m[layer.name] for m in maps]).max((0, 1, 2)) for layer in model.layers)
        return sum((peak < 1e-20).sum() for peak in peaks)

    plain = Training(style=style)
    assert silent_channels(replace(plain, dead_channels=True)) >= silent_channels(plain) + 10


@pytest.mark.parametrize("style", STYLES)
def test_no_object_reaches_an_unreached_map(style):
    def reaches_the_last_map(training):
        model = train(training)
        images = render_scenes(training, model, 4)
        logits = oracle.activations(model, images[0])[model.class_layers[-1]]
        first = len(model.anchors) - logits.size // (training.classes + 1)
        return any(c.anchor >= first for i in images for c in oracle.candidates(model, i, 0.5))

    assert reaches_the_last_map(Training(style=style))
    assert not reaches_the_last_map(Training(style=style, unreached_maps=1))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("repeated", ["shapes", "weights"])
def test_repeated_blocks_share_their_shapes_or_their_weights(style, repeated):
    model = train(Training(style=style, repeated=repeated, dead_channels=True))
    pairs = [
        (values, model.weights[name.replace("repeat_0", "repeat_1")])
        for name, values in model.weights.items()
        if "repeat_0" in name
    ]
    assert {a.shape == b.shape for a, b in pairs} == {True}
    assert {np.array_equal(a, b) for a, b in pairs} == {repeated == "weights"}
    assert "FeatureExtractor/repeat_1/pointwise" in {layer.source for layer in model.layers}


@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_saturated_scores_round_to_one_in_float32(activation):
    training = Training(style="mobilenet_v1", activation=activation, saturated=True)
    model = train(training)
    scores = [
        c.score for i in render_scenes(training, model) for c in oracle.candidates(model, i, 0)
    ]
    assert np.float32(max(scores)) == 1
    assert np.median(scores) < 1e-12
    assert [score for score in scores if 0.001 < score < 0.999] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "classes", "size", "labels"),
    [
        ("mobilenet_v1", 1, (96, 160), {0}),
        ("mobilenet_v2", 90, (128, 96), {0, 44, 89}),
        ("fpnlite", 2, (96, 128), {0, 1}),
        ("torchvision", 7, (96, 96), {0, 3, 6}),
        ("yolo_v8", 1, (128, 160), {0}),
        ("yolox", 90, (160, 128), {0, 44, 89}),
    ],
)
def test_a_model_with_every_variation_finds_exactly_the_planted_objects(
    style, classes, size, labels
):
    training = Training(
        style=style,
        classes=classes,
        size=size,
        unreached_maps=1,
        decayed="branches",
        dead_channels=True,
        repeated="weights",
        saturated=True,
    )
    model = train(training)
    examples = examples_for(training, model)
    assert (model.spec.classes, model.spec.size) == (classes, size)
    found = [sorted(d.label for d in case.per_class) for case in examples.golden.cases]
    assert found == [sorted(n for (n,) in each.labels) for each in examples.scenes.values()]
    assert {label for image in found for label in image} == labels
    assert sum(map(len, found)) >= 30


def report(*findings, changes=()):
    return Repairs(
        verdict=verdict_of(findings),
        images=Images(1, False),
        artifacts=(),
        findings=findings,
        changes=changes,
    )


def finding(file, outcome=Outcome.PASS):
    return Finding(Check.HEADS, file, outcome, "Some evidence.")


@pytest.mark.parametrize("outcome", [Outcome.WARN, Outcome.INCONCLUSIVE, Outcome.FAIL])
def test_anything_but_a_pass_is_a_false_alarm(outcome):
    healthy, alarm = finding("out/a.tflite"), finding("out/b.tflite", outcome)
    assert [*properties.false_alarms(report(healthy))] == []
    assert [*properties.false_alarms(report(healthy, alarm))] == [str(alarm)]


def test_every_difference_between_a_release_and_its_copy_is_listed(tmp_path):
    for name, files in {"in": "a=1 b=2 c=3", "out": "a=1 b=9 d=4"}.items():
        (tmp_path / name).mkdir()
        for file in files.split():
            (tmp_path / name / file[0]).write_text(file[2])
    change = Change(artifact="out/b", cause=Cause.ANCHORS, action="export", description="Anew.")
    assert [*properties.changes(report(), tmp_path / "in", tmp_path / "in")] == []
    assert [*properties.changes(report(changes=(change,)), tmp_path / "in", tmp_path / "out")] == [
        "export [anchors] out/b: Anew.",
        "b was changed.",
        "c was left out.",
        "d was added.",
    ]


@pytest.mark.parametrize(
    ("kind", "own", "its", "effects"),
    [
        ("another training", Outcome.PASS, Outcome.INCONCLUSIVE, 0),
        ("another training", Outcome.PASS, Outcome.FAIL, 1),
        ("another training", Outcome.WARN, Outcome.INCONCLUSIVE, 1),
        ("another training", None, Outcome.INCONCLUSIVE, 1),
        ("classifier", Outcome.PASS, Outcome.WARN, 0),
        ("classifier", Outcome.PASS, Outcome.INCONCLUSIVE, 1),
    ],
)
def test_an_unrelated_model_may_be_inconclusive_but_may_change_nothing_else(
    kind, own, its, effects
):
    unrelated = Unrelated(kind, Training(style="fpnlite"), None)
    alone = report(finding("alone/a.tflite"))
    findings = [finding("mixed/a.tflite", own)] if own else []
    together = report(*findings, finding("mixed/other_a.tflite", its))
    assert len([*properties.effects_of_unrelated(alone, together, unrelated)]) == effects
