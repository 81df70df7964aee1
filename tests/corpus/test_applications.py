"""Real applications in Python, JavaScript and C++, with and without planted mistakes."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from ssdgate.application.test_images import write_test_images
from ssdgate.diagnosis.application import judge_application
from ssdgate.evaluation.session import Session
from ssdgate.subjects.application import answers_for
from support.running import causes, findings, read_report, request, ssdgate

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("applications")]
SOURCES = Path(__file__).with_name("applications")
BALLS, SHAPES = "red_ball,blue_ball,red_box", "red_disc,blue_square,green_triangle,yellow_cross"
TFLITE, COCO_LABELS = "retrained/healthy/tflite", ",".join(map(str, range(80)))


class Setup(NamedTuple):
    language: str
    model: str
    images: str
    labels: str
    quirks: str = ""
    others: tuple[str, ...] = ()  # more files of the release


def ssd(model, language="python"):
    return Setup(language, model, "retrained/images", BALLS, "", (f"{TFLITE}/labelmap.txt",))


def yolo(model):
    return Setup("python", f"yolo/healthy/{model}", "yolo/images", SHAPES, "yolo")


SETUPS = {
    "ssd": ssd(f"{TFLITE}/model_float.tflite"),
    "ssd-uint8": ssd(f"{TFLITE}/model_uint8.tflite"),
    "ssd-int8": ssd(f"{TFLITE}/model_int8.tflite"),
    "ssd-slots": ssd("retrained/faulty/garbage_past_num_detections/model.tflite"),
    "c++": ssd("retrained/healthy/openvino/FP32/frozen_inference_graph.xml", "c++"),
    "node": Setup("node", "pytorch/healthy/model.onnx", "pytorch/images", "1,2,3"),
    "yolo": yolo("model.onnx"),
    "yolo-int8": yolo("model_saved_model/model_full_integer_quant.tflite"),
    "yolox": Setup(
        "python", "yolo/healthy/yolox/yolox_nano.onnx", "public/photos/coco", COCO_LABELS, "yolox"
    ),
}
HEALTHY = [
    ("ssd", "nearest,rounded,128,high-threshold"),
    ("ssd-uint8", "cubic,two-rows,numbers"),
    ("yolo", "area,padded,black,low-threshold"),
    ("yolo-int8", "nearest,rounded"),
    ("node", ""),
    ("c++", ""),
]
ON_BOTH = {
    "bgr": "channel-order",
    # Two of these leave no confident detection, so the low scores have to show them.
    "0..255,low-threshold": "normalization",
    "layout,low-threshold": "input-type",
    "signed": "input-type",
    "exif": "orientation",
    "rotated": "orientation",
    "mirrored": "orientation",
    "cropped": "resize-mode",
    "xy": "box-order",
    "model-pixels": "box-units",
    "off-by-one": "class-offset",
}
PLANTED = [
    *((setup, quirk, cause) for setup in ("ssd", "yolo") for quirk, cause in ON_BOTH.items()),
    ("ssd", "grey,low-threshold", "channel-order"),
    ("yolox", "grey", "channel-order"),
    ("ssd", "letterboxed", "resize-mode"),
    ("ssd", "letterboxed,left-padded", "resize-mode"),
    ("ssd", "output-order", "output-order"),
    ("ssd", "corner-and-size", "box-coder"),
    ("ssd-uint8", "bare-cast", "input-type"),
    ("ssd-int8", "signed", "input-type"),
    ("ssd-slots", "past-count", "unwritten-slots"),
    ("yolo", "stretched", "resize-mode"),
    ("yolo", "left-padded", "resize-mode"),
    ("yolo", "centre-as-corner", "box-coder"),
    ("yolo", "no-nms", "nms-mode"),
    ("yolo-int8", "integers", "score-converter"),
    ("yolox", "no-objectness", "score-converter"),
    ("node", "exif", "orientation"),
    ("node", "0..255", "normalization"),
    ("c++", "signed", "input-type"),
]
PAIRS = [
    ("ssd", "bgr,0..1", "channel-order normalization"),
    ("ssd", "mirrored,off-by-one", "orientation class-offset"),
    ("ssd", "xy,exif", "box-order orientation"),
    ("ssd", "bgr,cropped", "channel-order resize-mode"),
    ("yolo", "bgr,stretched", "channel-order resize-mode"),
    ("yolo", "rotated,xy", "orientation box-order"),
    ("yolo", "no-nms,model-pixels", "nms-mode box-units"),
    ("yolo", "signed,centre-as-corner", "input-type box-coder"),
    ("node", "model-pixels,off-by-one", "box-units class-offset"),
    ("c++", "bgr,xy", "channel-order box-order"),
]


def require(found, what):
    if not found:
        stop = pytest.fail if os.environ.get("SSDGATE_REQUIRE_APPLICATIONS") else pytest.skip
        stop(f"this application needs {what}")
    return found


def package_folder(name):
    return Path(require(importlib.util.find_spec(name), name).origin).parent


@pytest.fixture(scope="module")
def command(corpus, tmp_path_factory):
    @cache
    def program(language):
        if language == "python":
            package_folder("cv2")
            return sys.executable, SOURCES / "detect.py"
        if language == "node":
            modules = require(os.environ.get("SSDGATE_NODE_MODULES"), "$SSDGATE_NODE_MODULES")
            return "env", f"NODE_PATH={modules}", "node", SOURCES / "detect.js"
        wheel, built = package_folder("openvino"), tmp_path_factory.mktemp("cpp") / "detect"
        require(shutil.which("g++") and Path("/usr/include/jpeglib.h").exists(), "g++ and libjpeg")
        library = next(wheel.glob("libs/libopenvino_c.so*"))
        links = library, f"-Wl,-rpath,{library.parent}", "-lpng", "-ljpeg"
        source = SOURCES / "detect.cpp", f"-I{wheel / 'include'}"
        subprocess.run(["g++", "-O1", *source, *links, "-o", built], check=True)
        return (built,)

    def words(setup, quirks="", model=None):
        arguments = model or corpus / setup.model, setup.labels, f"{setup.quirks},{quirks}"
        return shlex.join(map(str, (*program(setup.language), *arguments)))

    return words


@pytest.fixture(scope="module")
def surveys(corpus):
    """Each setup's evaluation. They share their workers."""

    @cache
    def survey(name):
        setup = SETUPS[name]
        config = corpus / "yolo" / "yolox.toml" if name == "yolox" else None
        paths = (corpus / path for path in (setup.model, *setup.others))
        (opened,) = session.open(request(*paths, images=corpus / setup.images, config=config))
        opened.run(opened.cases)
        return opened

    with closing(Session([])) as session:
        yield survey


@pytest.fixture(scope="module")
def judge(surveys, command):
    def judgements(name, quirks):
        survey, app = surveys(name), command(SETUPS[name], quirks)
        release = replace(survey.release, request=replace(survey.release.request, app=app))
        return judge_application(survey.cases, answers_for(release)).judgements

    return judgements


@pytest.fixture
def judge_elsewhere(surveys, command, tmp_path):
    """Run an application as on another device, and judge the file of its rows."""

    def judgements(name, quirks, images):
        survey, rows = surveys(name), tmp_path / "rows.csv"
        words = [*shlex.split(command(SETUPS[name], quirks)), *images.values()]
        rows.write_bytes(subprocess.run(words, check=True, capture_output=True).stdout)
        given = replace(survey.release.request, detections=rows)
        release = replace(survey.release, request=given, images=images)
        return judge_application(survey.cases, answers_for(release)).judgements

    return judgements


def outcomes(judgements):
    return {(judgement.outcome, judgement.cause) for judgement in judgements}


@pytest.mark.parametrize(("setup", "habits"), HEALTHY)
def test_a_correct_application_passes(setup, habits, judge):
    found = judge(setup, habits)
    assert outcomes(found) == {("pass", None)}, found


@pytest.mark.parametrize(("setup", "mistakes", "expected"), PLANTED + PAIRS)
def test_mistakes_get_their_causes_and_no_other(setup, mistakes, expected, judge):
    found = judge(setup, mistakes)
    assert outcomes(found) == {("fail", cause) for cause in expected.split()}, found


def test_an_application_that_finds_nothing_fails_with_the_likely_mistakes(judge):
    (found,) = judge("yolo-int8", "bare-cast")
    assert (found.outcome, found.cause, found.title) == ("fail", "unexplained", "It finds nothing.")
    assert "cast to int8 (input-type)" in found.message
    assert "mirrored" not in found.message


def test_rows_from_another_device_are_judged_on_the_test_images(surveys, judge_elsewhere, tmp_path):
    images = {path.name: path for path in write_test_images(surveys("yolo").release, tmp_path)}
    assert outcomes(judge_elsewhere("yolo", "exif", images)) == {("fail", "orientation")}


def test_on_photos_it_says_what_they_cannot_show(surveys, judge_elsewhere):
    photos = surveys("yolo").release.images
    (found,) = judge_elsewhere("yolo", "nearest,exif", photos)
    assert found.outcome == "pass"
    assert "do not show how it treats JPEG files with an EXIF orientation" in found.message
    assert outcomes(judge_elsewhere("yolo", "bgr,area", photos)) == {("fail", "channel-order")}


@pytest.mark.parametrize(("source", "status"), [("healthy", 0), ("faulty/stale", 1)])
def test_ncnn_is_judged_against_its_onnx_source(source, status, corpus, command, tmp_path):
    package_folder("ncnn")
    yolo, converted = corpus / "yolo", tmp_path / "model.ncnn.param"
    shutil.copy(yolo / source / "model.onnx", tmp_path)
    pnnx = package_folder("pnnx") / "pnnx"
    subprocess.run([pnnx, "model.onnx"], cwd=tmp_path, check=True, capture_output=True)
    run = ssdgate(
        *("check", yolo / "healthy" / "model.onnx", "--fuzz=0"),
        *("--images", yolo / "images", "--annotations", yolo / "labels"),
        *("--app", command(SETUPS["yolo"], model=converted)),
        *("--json", tmp_path / "report.json", "--html", tmp_path / "report.html"),
    )
    assert run.returncode == status, run.stdout + run.stderr
    report = read_report(tmp_path / "report.json")
    model, application = report.artifacts
    assert (application.role, application.path) == ("application", "the application")
    assert {f.artifact for f in findings(report, "fail")} <= {application.path}
    assert causes(report) == ({"unexplained"} if status else set())
    assert (application.accuracy.map > model.accuracy.map - 0.01) != bool(status)
    assert f"{application.accuracy.map:.3f} measured" in run.stdout
    assert "-plain.png" in (tmp_path / "report.html").read_text("utf-8").partition("Each export")[2]
