"""What `export` writes from real models, judged outside the gate: bare runtimes and pycocotools."""

import json
from dataclasses import replace
from functools import partial

import pytest

from generators.judge.comparison import Detection
from ssdgate.release.request import Target
from ssdgate.repair import jobs, search
from ssdgate.report.candidates import CandidateTable
from support import bare
from support.hosts import run_in
from support.repairing import exporting, fixing, run_all, trouble
from support.running import request

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("shipping")]

BUDGET = 2
SHAPES = ["disc", "square", "triangle"]
FILES = {
    "tflite-fp16": "model_fp16.tflite",
    "tflite-uint8": "model_uint8.tflite",
    "tflite-int8": "model_int8.tflite",
    "openvino-int8": "model_int8.xml",
    "onnx-int8": "model_int8.onnx",
}
# The source, the kinds to choose from, and how to measure a file.
SEARCHES = {
    "retrained": (
        "frozen_inference_graph.pb",
        ("tflite-fp16", "tflite-uint8"),
        partial(bare.ssd_map, size=(300, 300)),
    ),
    "tf2": (
        "saved_model/saved_model.pb",
        ("tflite-fp16", "tflite-uint8"),
        partial(bare.ssd_map, size=(128, 128)),
    ),
    "yolo": ("model.onnx", ("onnx-int8", "tflite-int8", "openvino-int8"), bare.yolo_map),
}


def searching(given, out, *kinds, best="size"):
    steps = search.Steps(None)
    return partial(search.export_best, request=given, wanted=kinds, out=out, best=best, steps=steps)


def size_of(file):
    return sum(part.stat().st_size for part in (file, file.with_suffix(".bin")) if part.exists())


@pytest.fixture(scope="module")
def shipped(corpus, tmp_path_factory):
    out, work = tmp_path_factory.mktemp("shipped"), {}

    def given(table, source, *others, **options):
        folder = corpus / table
        return request(folder / "healthy" / source, *others, images=folder / "images", **options)

    for table, (source, kinds, _) in SEARCHES.items():
        truth = corpus / table / ("labels" if table == "yolo" else "instances.json")
        budgeted = given(table, source, annotations=truth, max_map_drop=BUDGET)
        work[f"{table} best"] = searching(budgeted, out / f"{table} best", *kinds)
        work[table] = exporting(given(table, source), out / table, *kinds)
    strict = given("yolo", "model.onnx", max_map_drop=0.001)
    work["strict"] = searching(strict, out / "strict", "onnx-int8")
    for_mediapipe = {"targets": (Target("mediapipe"),)}
    (out / "labels.txt").write_text("\n".join(SHAPES))
    torchvision = given("pytorch", "model.onnx", out / "labels.txt", **for_mediapipe)
    work["photos"] = exporting(torchvision, out / "photos", "tflite-uint8")
    work["scenes"] = exporting(replace(torchvision, images=None), out / "scenes", "tflite-uint8")
    declared = {"config": corpus / "pytorch/heads.toml", **for_mediapipe}
    raw = given("pytorch", "tflite/heads_float32.tflite", out / "labels.txt", **declared)
    work["raw"] = fixing(raw, out / "raw")
    dynamic = given("yolo", "model_dynamic.onnx")
    work["sized"] = partial(
        jobs.export, request=dynamic, wanted=["onnx"], out=out / "sized", size="192x128"
    )
    return out, run_all(work)


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [
        ("tflite-int8", "litert/model_int8.tflite"),
        ("tflite-int8", "model_saved_model/model_full_integer_quant.tflite"),
        ("openvino-int8", "model_int8_openvino_model/model.xml"),
        ("onnx-int8", "model_int8.onnx"),
    ],
)
def test_an_8_bit_yolo_is_as_accurate_as_ultralytics_own(kind, theirs, shipped, corpus):
    (out, reports), folder = shipped, corpus / "yolo"
    own, other = (
        bare.yolo_map(file, folder, bare.held_out(folder))
        for file in (out / "yolo" / FILES[kind], folder / "healthy" / theirs)
    )
    print(f"{kind}: {own:.1f} points, and {theirs}: {other:.1f}")
    assert (trouble(reports["yolo"]), own >= other - 0.5) == ([], True)


@pytest.mark.parametrize("table", SEARCHES)
def test_the_smallest_file_within_the_budget_is_written(table, shipped, corpus):
    (out, reports), (source, kinds, measure), folder = shipped, SEARCHES[table], corpus / table
    report, images = reports[f"{table} best"], bare.held_out(folder)
    least = measure(folder / "healthy" / source, folder, images) - BUDGET
    (chosen,) = (candidate for candidate in report.candidates if candidate.chosen)
    (written,) = (file for file in (out / f"{table} best").iterdir() if file.name in FILES.values())
    rivals = {kind: out / table / FILES[kind] for kind in kinds}
    maps = {name: measure(f, folder, images) for name, f in (rivals | {"best": written}).items()}
    print(f"{table}: at least {least:.1f} points, {maps}, {chosen}, {report.verdict}")
    assert (written.name, chosen.bytes) == (FILES[chosen.kind], size_of(written))
    assert {candidate.kind for candidate in report.candidates} == {*kinds}
    assert maps["best"] >= least
    assert [k for k in kinds if maps[k] >= least and size_of(rivals[k]) < chosen.bytes] == []


def test_a_budget_that_nothing_meets_writes_nothing(shipped):
    out, reports = shipped
    candidates = reports["strict"].candidates
    assert (reports["strict"].verdict, (out / "strict").exists()) == ("fail", False)
    assert [round(6 * candidate.float_share) for candidate in candidates] == [0, 1, 2, 3]
    assert not any(candidate.chosen for candidate in candidates)
    assert "confident detections are the labels" in " ".join(
        CandidateTable.of(reports["strict"]).notes
    )


@pytest.mark.parametrize(
    ("name", "verdict"), [("photos", "pass"), ("scenes", "inconclusive"), ("raw", "pass")]
)
def test_the_real_mediapipe_runs_a_pytorch_ssd(name, verdict, shipped, corpus):
    (out, reports), folder = shipped, corpus / "pytorch"
    images = bare.held_out(folder)
    (written,) = (out / name).rglob("*.tflite")
    run = run_in("mediapipe", written, *images, threshold=0.01)
    assert (run.returncode, reports[name].verdict) == (0, verdict), run.stderr
    found = [
        [Detection(SHAPES.index(label), score, box) for label, _, score, *box in rows]
        for rows in json.loads(run.stdout)
    ]
    own = bare.coco_map(found, bare.coco_objects(folder, images))
    source = bare.ssd_map(folder / "healthy/model.onnx", folder, images, (128, 128))
    print(f"{name}: {own:.1f} points in MediaPipe, and the source has {source:.1f}")
    assert own >= source - 2


def test_a_yolo_with_no_fixed_size_is_exported_at_the_given_one(shipped, corpus):
    import onnxruntime

    (out, reports), folder = shipped, corpus / "yolo"
    session = onnxruntime.InferenceSession(file := out / "sized/model.onnx")
    assert (trouble(reports["sized"]), session.get_inputs()[0].shape) == ([], [1, 3, 128, 192])
    assert session.get_modelmeta().custom_metadata_map["imgsz"] == "[128, 192]"
    assert bare.yolo_map(file, folder, bare.held_out(folder)) > 80
