"""Real faulty files, repaired; each result is then checked afresh against untouched files."""

from dataclasses import replace

import pytest

from ssdgate import api
from ssdgate.release.request import Target, Task
from support import cases
from support.repairing import actions, exporting, fixing, run_all, trouble
from support.running import check_all, request

pytestmark = pytest.mark.slow

# No model or label file is at fault, or nothing tells what the right one would be.
NOT_REPAIRED = {"retrained: pipeline_num_classes_90", "tf2: label_map_reordered"}
# The graph is then the only model, which `check` does not pass either.
UNPROVED = {"retrained: label_map_off_by_one"}
MISCALIBRATED = (
    "calibration_0_1",
    "calibration_0_255",
    "calibration_dark_images",
    "dummy_quant_default_ranges",
)
KINDS = ("tflite-float", "tflite-fp16", "tflite-int8", "tflite-uint8", "openvino")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def written(repairs, base):
    names = {change.artifact for change in repairs.changes}
    return [base / name for name in sorted(names) if (base / name).exists()]


@pytest.mark.parametrize(
    ("table", "count"), [("retrained", 14), ("tf2", 11), ("pytorch", 17), ("subtle", 5)]
)
def test_each_failing_row_is_repaired(table, count, corpus, tmp_path):
    given = tmp_path / "given"
    rows = [
        row
        for row in cases.rows(corpus, table, given)
        if row.command == "check" and 1 in row.exits and 2 not in row.exits
        if row.name != "tf2: config_anchor_scale_3"  # which only warns
    ]
    before = contents(given)
    done = run_all({r.name: fixing(r.request(), tmp_path / str(n)) for n, r in enumerate(rows)})
    assert (len(rows), contents(given)) == (count, before)
    expected = dict.fromkeys(NOT_REPAIRED, "fail") | dict.fromkeys(UNPROVED, "inconclusive")
    wrong = {n: trouble(r) for n, r in done.items() if r.verdict != expected.get(n, "pass")}
    assert wrong == {}

    again = {}
    for number, row in enumerate(rows):
        if row.name in expected or len(row.paths) == 1 or "twins" in row.name:
            continue
        # On all of the images, beside the user's own reference.
        repaired, asked = written(done[row.name], row.base), row.request()
        faulty = given / table / row.paths[-1].relative_to(given / table).parts[0]
        copies = (tmp_path / str(number), faulty)
        originals = tuple((path, copies[1] / path.relative_to(copies[0])) for path in repaired)
        asked = replace(asked, paths=(*row.paths[:-1], *repaired))
        again[row.name] = Task(asked, originals=originals)
    assert len(again) >= count - 3
    assert {n: r.verdict for n, r in check_all(again).items()} == dict.fromkeys(again, "pass")


def test_strangers_files_are_mended_in_place(corpus, tmp_path):
    wanted = {
        "upstream: mediapipe_anchors": {"use-anchors-of"},
        "upstream: box_index": {"write-metadata", "set-nms"},
        "upstream: per_class_cap": {"set-nms"},
        "published: blazeface-coarse-logits": {"recalibrate", "keep-in-float"},
    }
    rows = (
        row for table in ("upstream", "published") for row in cases.rows(corpus, table, tmp_path)
    )
    done = run_all(
        {r.name: fixing(r.request(), tmp_path / r.name) for r in rows if r.name in wanted}
    )
    assert {name: actions(repairs) for name, repairs in done.items()} == wanted
    assert [name for name, repairs in done.items() if repairs.verdict == "fail"] == []


def test_a_lone_file_is_recalibrated_as_well_as_a_healthy_one_was(corpus, tmp_path):
    files = corpus / "retrained"
    images, graph = files / "images", files / "healthy/frozen_inference_graph.pb"
    done = run_all(
        {
            n: fixing(request(files / "faulty" / n, images=images), tmp_path / n)
            for n in MISCALIBRATED
        }
    )
    assert {n: trouble(r) for n, r in done.items()} == {n: [] for n in MISCALIBRATED}
    for repairs in done.values():
        (change,) = (change for change in repairs.changes if change.action == "recalibrate")
        assert change.before > 10 * change.after
        assert repairs.images.count == 12  # the other half was calibrated on
    models = [files / "healthy/tflite/model_uint8.tflite"]
    models += [tmp_path / name / "model.tflite" for name in MISCALIBRATED]
    report = check_all({"": request(graph, *models, images=images)})[""]
    errors = {entry.path: entry.score_error for entry in report.artifacts}
    healthy, *repaired = (errors[str(model)] for model in models)
    print(healthy, repaired)
    assert (report.verdict, max(repaired) <= 2 * healthy) == ("pass", True)


@pytest.mark.parametrize(
    ("table", "source", "kinds"),
    [
        ("retrained", "frozen_inference_graph.pb", (*KINDS, "onnx")),
        ("tf2", "saved_model", (*KINDS, "frozen-graph")),
    ],
)
def test_every_kind_is_exported(table, source, kinds, corpus, tmp_path):
    folder = corpus / table
    given = request(
        folder / "healthy" / source, folder / "healthy/label_map.pbtxt", images=folder / "images"
    )
    (repairs,) = run_all({"": exporting(given, out := tmp_path / "out", *kinds)}).values()
    assert (repairs.verdict, trouble(repairs), len(repairs.changes)) == ("pass", [], len(kinds))
    assert len((out / "labelmap.txt").read_text().splitlines()) == len(repairs.labels) > 1
    hosts = (Target("mediapipe"), Target("task-library"))
    reports = check_all(
        {
            "all": replace(given, paths=(*given.paths, out)),
            "hosts": replace(
                given, paths=(*given.paths, out / "model_uint8.tflite"), targets=hosts
            ),
        }
    )
    assert {name: report.verdict for name, report in reports.items()} == dict.fromkeys(
        reports, "pass"
    )


def test_other_sources(corpus, tmp_path):
    def given(table, source):
        return request(corpus / table / "healthy" / source, images=corpus / table / "images")

    wanted = {
        "TF1 SavedModel": (given("retrained", "saved_model"), "tflite-int8"),
        "tflite_graph.pb": (
            given("retrained", "tflite/tflite_graph.pb"),
            "tflite-uint8",
            "openvino",
        ),
        "TF2's for TFLite": (given("tf2", "tflite/saved_model"), "tflite-fp16"),
        "float TFLite": (given("tf2", "tflite/model_float.tflite"), "tflite-uint8"),
        "ONNX": (given("pytorch", "model.onnx"), "openvino"),
        "refused": (given("pytorch", "openvino/model.xml"), "tflite-float"),
    }
    done = run_all({n: exporting(w[0], tmp_path / n, *w[1:]) for n, w in wanted.items()})
    refused = done.pop("refused")
    assert {name: trouble(repairs) for name, repairs in done.items()} == {n: [] for n in done}
    assert all(actions(repairs) == {"export"} for repairs in done.values())
    assert (refused.verdict, (tmp_path / "refused").exists()) == ("fail", False)
    # It was given a float model, so the advice must not be to give one.
    assert (
        "converts only these: saved model, frozen graph, tflite, onnx"
        in refused.unrepaired[0].reason
    )


def test_map_is_not_measured_on_calibration_images(corpus, tmp_path):
    folder = corpus / "retrained"
    repairs = api.fix(
        folder / "faulty/calibration_0_1",
        out=tmp_path / "out",
        images=folder / "images",
        annotations=folder / "instances.json",
        fuzz=0,
    )
    assert "recalibrate" in actions(repairs)
    assert {entry.accuracy.images for entry in repairs.artifacts} == {repairs.images.count} == {12}
    (counted,) = (f for f in repairs.findings if f.measure == "annotated images found")
    assert (counted.outcome, counted.measured, counted.limit) == ("pass", 12, 12)
