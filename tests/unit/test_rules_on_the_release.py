"""Rules on declarations, side files, baselines and evidence, on records."""

from dataclasses import replace
from pathlib import Path

import pytest

from ssdgate.base.findings import corrupt_file
from ssdgate.base.scaling import SIGNED_UNIT
from ssdgate.checks import baseline, contract, evidence, side_files, validity
from ssdgate.checks.side_files import judge_labels
from ssdgate.detection.anchors import MultiscaleAnchors
from ssdgate.detection.types import Nms
from ssdgate.formats.detector import Metadata
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.request import Target
from ssdgate.sidefiles.labels import LabelMap, parse_label_map
from ssdgate.sidefiles.pipeline import Pipeline
from support.records import ROLES, SCALES, SIZE, alone, export, release, said, survey, tensors

PIPELINE = Pipeline(
    scaling=None,
    size=SIZE,
    resize="stretch",
    classes=3,
    converter="sigmoid",
    box_scales=SCALES,
    anchors=None,
)
TF2_ORDER = ("scores", "boxes", "count", "classes")
SCALES_ITSELF = {"image": {"own_scaling": SIGNED_UNIT}}
FAST_NMS = {"nms": Nms(max_detections=8, per_class=False, score_threshold=0.3)}


@pytest.mark.parametrize(
    ("rule", "file", "wrong", "right", "cause"),
    [
        (contract.input_is_as_declared, {}, {"size": (96, 64)}, {"size": SIZE}, "input-size"),
        (contract.input_is_as_declared, {}, {"dtype": "uint8"}, {"layout": "NHWC"}, "input-type"),
        (contract.pixels_are_scaled_once, SCALES_ITSELF, {"std": 255}, {"std": 1}, "normalization"),
        (
            contract.resizing_is_as_in_training,
            {"pipelines": [PIPELINE]},
            {"resize": "pad"},
            {"resize": "stretch"},
            "resize-mode",
        ),
        (
            contract.outputs_are_read_in_order,
            {},
            {"outputs": TF2_ORDER},
            {"outputs": ROLES},
            "output-order",
        ),
        (
            contract.corners_are_read_in_order,
            {},
            {"box_order": "xyxy"},
            {"box_order": "yxyx"},
            "box-order",
        ),
        (
            contract.classes_are_counted_alike,
            {},
            {"class_base": 1},
            {"class_base": 0},
            "class-offset",
        ),
    ],
)
def test_a_wrong_declaration_fails_and_its_remedy_mends_it(rule, file, wrong, right, cause):
    (finding,) = rule(alone(declared=wrong, **file))
    assert (finding.outcome, finding.cause) == ("fail", cause)
    assert said(rule(alone(declared=right, **file))) == [("pass", None)]
    if remedy := finding.remedy:
        (key,) = wrong
        mended = {key: remedy.scaling.std if key == "std" else getattr(remedy, key)}
        assert said(rule(alone(declared=mended, **file))) == [("pass", None)]


def test_ignoring_the_count_fails_only_if_rows_stay_unwritten():
    ignoring = {"reads_count": False}
    unwritten = contract.unwritten_rows_are_not_read(alone(declared=ignoring, **FAST_NMS))
    assert said(unwritten) == [("fail", "unwritten-slots")]
    assert said(contract.unwritten_rows_are_not_read(alone(declared=ignoring))) == [("pass", None)]


@pytest.mark.parametrize(("roles", "outcome"), [(ROLES, "pass"), (TF2_ORDER, "fail")])
def test_order_in_the_metadata(roles, outcome):
    (finding,) = contract.metadata_lists_outputs_in_order(alone(metadata=Metadata(roles=roles)))
    assert finding.outcome == outcome


@pytest.mark.parametrize(("calibrated", "outcome"), [((-1, 0.99), "pass"), ((0, 1), "warn")])
def test_a_calibrated_range_that_is_the_only_evidence(calibrated, outcome):
    (finding,) = validity.calibrated_range_is_usual(alone(image={"calibrated": calibrated}))
    assert finding.outcome == outcome


def test_an_old_target_fails_and_the_version_in_its_remedy_passes():
    def finding(version):
        found = release(export(needs={"CONV_2D 5": False}), targets=(Target("tflite", version),))
        return contract.targets_have_all_it_needs(survey(found, {}))[0]

    assert said([finding("1.15")]) == [("fail", "version-skew")]
    assert said([finding(finding("1.15").remedy.version)]) == [("pass", None)]


def one_map(scale):
    return MultiscaleAnchors(levels=range(4, 5), scale=scale, ratios=(1.0,), per_octave=1)


@pytest.mark.parametrize(
    ("rule", "wrong", "outcome"),
    [
        (side_files.config_has_its_classes, {"classes": 90}, "fail"),
        (side_files.config_has_its_input_size, {"size": (300, 300)}, "fail"),
        (side_files.config_has_its_score_converter, {"converter": "softmax"}, "fail"),
        (side_files.config_has_its_box_scales, {"box_scales": (10, 10, 5, 4)}, "fail"),
        (side_files.config_has_its_anchors, {"anchors": one_map(4.0)}, "warn"),
    ],
)
def test_pipeline_config(rule, wrong, outcome):
    right = replace(PIPELINE, size=(64, 64), anchors=one_map(0.8))

    def answer(pipeline):
        square = export(image={"size": (64, 64)})
        return said(rule(survey(release(square, pipelines={"config": pipeline}), {})))

    assert answer(right) == [("pass", None)]
    assert answer(replace(right, **wrong)) == [(outcome, "config-mismatch")]


@pytest.mark.parametrize(
    ("names", "is_list", "outcome"),
    [
        ({1: "a", 2: "b", 3: "c"}, False, "pass"),
        ({0: "a", 1: "b", 2: "c"}, False, "fail"),
        ({1: "a", 4: "d"}, False, "fail"),
        ({1: "a"}, False, "warn"),
        ({0: "a", 1: "b", 2: "c"}, True, "pass"),
        ({0: "a", 1: "b"}, True, "warn"),
        ({0: "???", 1: "a", 2: "b", 3: "c"}, True, "pass"),
    ],
)
def test_label_map(names, is_list, outcome):
    assert judge_labels(LabelMap(names, is_list), 3).outcome == outcome


def succeeding(old, new, **fields):
    subject = survey(release(new, baseline=release(old), **fields), {}).cases[0]
    subject.previous.subject.class_counts = (3,)
    return subject


@pytest.mark.parametrize(
    ("rule", "before", "cause"),
    [
        (baseline.input_is_unchanged, {"image": {"size": (64, 64)}}, "input-size"),
        (baseline.input_is_unchanged, {"image": {"layout": "NCHW"}}, "input-type"),
        (
            baseline.outputs_are_unchanged,
            {"outputs": replace(export().detector.outputs, tensors=tensors(*TF2_ORDER))},
            "output-order",
        ),
        (
            baseline.outputs_are_unchanged,
            {"outputs": replace(export().detector.outputs, in_pixels="its anchors")},
            "box-units",
        ),
        (baseline.needs_no_newer_runtime, {"needs": {}}, "version-skew"),
    ],
)
def test_change_since_the_baseline(rule, before, cause):
    now = {"needs": {"CONV_2D 5": False}}
    assert said(rule(succeeding(export(**now), export(**now)))) == [("pass", None)]
    assert said(rule(succeeding(export(**now | before), export(**now)))) == [("fail", cause)]


def test_baseline_that_lost_a_class_or_does_not_run():
    subject = succeeding(export(), export())
    subject.previous.subject.class_counts = (4,)
    assert said(baseline.classes_keep_their_ids(subject)) == [("fail", "label-map")]
    subject.previous.subject.problem = corrupt_file("It is empty.")
    assert said(baseline.baseline_runs(subject)) == [("inconclusive", None)]


@pytest.mark.parametrize(
    ("rule", "fields", "outcome"),
    [
        (evidence.there_is_something_to_judge_by, {}, "inconclusive"),
        (evidence.no_side_file_is_empty, {"empty_side_files": ("labels.txt",)}, "warn"),
        (evidence.annotated_images_exist, {"truth": GroundTruth({}, {}, listed=2)}, "warn"),
        (
            evidence.required_formats_are_there,
            {"settings": {"required_formats": ("openvino",)}},
            "fail",
        ),
        (
            evidence.required_formats_are_there,
            {"settings": {"required_formats": ("tflite",)}},
            "pass",
        ),
    ],
)
def test_evidence(rule, fields, outcome):
    (finding,) = rule(survey(release(export(), **fields), {}))
    assert finding.outcome == outcome


@pytest.mark.parametrize(("factor", "outcome"), [(1, "pass"), (0.5, "warn")])
def test_a_reference_that_finds_nothing_warns(factor, outcome):
    found = survey(release(export()), {"scores": lambda scores: scores * factor})
    assert said(evidence.reference_finds_something(found)) == [(outcome, None)]


@pytest.mark.parametrize(("index", "outcome"), [((1, 0, 3, 2), "pass"), ((0, 1, 2, 3), "fail")])
def test_box_index_in_the_metadata(index, outcome):
    (finding,) = contract.metadata_finds_the_corners(alone(metadata=Metadata(box_index=index)))
    assert finding.outcome == outcome


@pytest.mark.parametrize(("version", "outcome"), [("2.14", "fail"), ("9.0", "inconclusive")])
def test_a_table_says_nothing_of_a_release_after_its_last(version, outcome):
    found = release(export(needs={"CONV_2D 99": False}), targets=(Target("tflite", version),))
    assert contract.targets_have_all_it_needs(survey(found, {}))[0].outcome == outcome


@pytest.mark.parametrize(
    ("text", "names", "outcome"),
    [
        ("10 cent\n20 cent\n50 cent", ["10 cent", "20 cent", "50 cent"], "pass"),
        ("1 cent\n2 cent\n5 cent", ["1 cent", "2 cent", "5 cent"], "pass"),
        ("1 cat\n2 dog\n3 cow", ["cat", "dog", "cow"], "pass"),
        ("cat\n\ndog\ncow\n", ["cat", "dog", "cow"], "warn"),
        ("cat\n\ncow\n", ["cat", None, "cow"], "pass"),
        (
            "item {id: 1 name: 'cat'} item {id: 1 name: 'dog'} item {id: 3 name: 'cow'}",
            ["cat", None, "cow"],
            "fail",
        ),
    ],
)
def test_labels_that_are_easily_misread(text, names, outcome):
    labels = parse_label_map(text, Path("labels.txt"))
    read = release(export(), label_maps={"labels": labels}).class_names(3)
    assert [read.get(number) for number in range(3)] == names
    assert judge_labels(labels, 3).outcome == outcome
