"""The options of `export`: its size, its search and the Flutter target."""

import json
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from ai_edge_litert.interpreter import Interpreter

from ssdgate import api
from ssdgate.base.errors import UsageError
from ssdgate.release.request import Target
from ssdgate.repair import jobs
from ssdgate.repair.session import open_repair_session
from support.editing import edited_graph, edited_tflite
from support.repairing import exporting, run_all, trouble
from support.running import COMMAND, check_all, findings, request, ssdgate

FLUTTER = (Target("flutter"),)


def without_its_resize(release, folder):
    """Write the graph as one that keeps each image's proportions, with a config that says so."""
    folder.mkdir()
    with edited_graph(release / "frozen_inference_graph.pb", folder / "graph.pb") as graph:
        resize = next(node for node in graph.proto.node if node.op == "ResizeBilinear")
        resize.op, resize.input[:] = "Identity", resize.input[:1]
        for name in {*resize.attr} - {"T"}:
            del resize.attr[name]
    fixed = "fixed_shape_resizer { height: 128 width: 128"
    keeping = "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension: 256"
    config = (release / "pipeline.config").read_text()
    (folder / "pipeline.config").write_text(config.replace(fixed, keeping))
    return folder


@pytest.fixture(scope="module")
def exported(release, float_model, tmp_path_factory):
    out, images = tmp_path_factory.mktemp("exported"), release / "images"
    free = request(without_its_resize(release, out / "source"), images=images)
    labelled = request(float_model, release / "label_map.pbtxt", images=images, targets=FLUTTER)

    def sized(given, name, size):
        return partial(
            jobs.export, request=given, wanted=["tflite-float"], out=out / name, size=size
        )

    return out, run_all(
        {
            "no size": sized(free, "no size", None),
            "its size": sized(free, "its size", "128x128"),
            "resized": sized(free, "resized", "300x200"),
            "fixed": sized(request(float_model), "fixed", "300x200"),
            "flutter": exporting(labelled, out / "flutter", "tflite-fp16"),
        }
    )


@pytest.mark.slow
def test_a_graph_with_no_fixed_size_is_exported_at_the_given_one(exported):
    out, reports = exported
    assert trouble(reports["its size"]) == []
    (port,) = Interpreter(str(out / "its size/model_float.tflite")).get_input_details()
    assert port["shape"].tolist() == [1, 128, 128, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [("no size", "--size"), ("resized", "300x200 to 192x128"), ("fixed", "always runs at 128x128")],
)
def test_a_size_that_does_not_suit_the_source_is_refused(name, words, exported):
    out, reports = exported
    assert words in reports[name].unrepaired[0].reason
    assert not (out / name).exists()


@pytest.mark.parametrize(
    "options", [{"size": "300"}, {"size": "0x9"}, {"size": "9x9", "max_map_drop": 1}]
)
def test_a_wrong_size_is_misuse(options, float_model, tmp_path):
    with pytest.raises(UsageError, match="--size"):
        api.export(float_model, out=tmp_path / "out", to="tflite-fp16", **options)
    assert [*tmp_path.iterdir()] == []


@pytest.mark.slow
def test_the_labels_for_flutter_have_a_leading_row(exported, tmp_path):
    out, reports = exported
    first, *names = (out / "flutter/labelmap.txt").read_text().splitlines()
    assert (trouble(reports["flutter"]), first, len(names)) == ([], "???", 3)
    assert findings(reports["flutter"], "pass", check="target")
    assert not findings(reports["flutter"], "warn", check="side-files")
    (tmp_path / "labels.txt").write_text("\n".join(names))
    paths = out / "flutter/model_fp16.tflite", tmp_path / "labels.txt"
    report = check_all({"": request(*paths, targets=FLUTTER)})[""]
    (warning,) = findings(report, "warn", check="side-files")
    assert "row n + 1" in warning.message


def test_flutter_needs_the_outputs_in_tf1s_order(float_model, tmp_path):
    with edited_tflite(float_model, tmp_path / "model.tflite") as file:
        file.main.outputs = file.main.outputs[[2, 0, 3, 1]]
    outcomes = [
        finding.outcome
        for model in (float_model, tmp_path / "model.tflite")
        for finding in findings(api.inspect(model, targets=["flutter"]), check="target")
    ]
    assert outcomes == ["pass", "fail"]


@pytest.mark.slow
def test_a_search_with_too_few_images_says_so_in_every_report(release, float_model, tmp_path):
    (few := tmp_path / "images").mkdir()
    for image in sorted((release / "images").glob("objects*"))[:8]:
        shutil.copy(image, few)
    run = ssdgate(
        *("export", float_model, "--images", few, "--out", tmp_path / "out"),
        *("--to=tflite-float", "--to=tflite-fp16", "--best=size", "--max-map-drop=2"),
        *("--json", tmp_path / "report.json", "--html", tmp_path / "report.html"),
    )
    assert (run.returncode, "too few" in " ".join(run.stdout.split())) == (3, True), run.stdout
    candidates = json.loads((tmp_path / "report.json").read_text())["candidates"]
    assert {c["kind"]: c["chosen"] for c in candidates} == {
        "tflite-float": False,
        "tflite-fp16": True,
    }
    assert all(c["bytes"] > 0 and c["latency_ms"] > 0 and c["map"] > 0.9 for c in candidates)
    assert [file.name for file in (tmp_path / "out").glob("*.tflite")] == ["model_fp16.tflite"]
    assert 'id="budget-line"' in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_an_interrupted_search_leaves_nothing(stop, float_model, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    options = "--to=tflite-float", "--to=tflite-fp16", "--best=latency", "--out", tmp_path / "out"
    # A background job inherits an ignored SIGINT, which a terminal's Ctrl-C does not meet.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, "export", float_model, *options], preexec_fn=listening) as run:
        while not any(scratch.glob("*/*/release/*.tflite")):  # the first candidate is built
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(getattr(signal, stop))
    assert (run.returncode != 0, [*tmp_path.rglob("*")]) == (True, [scratch])


@pytest.mark.slow
def test_a_source_that_is_saved_again_is_converted_again(ssd_release, tmp_path):
    """The converter keeps its last results, and here only the variables tell the sources apart."""
    releases = [ssd_release(seed=seed, paths=["saved_model"]) for seed in (0, 1)]
    source = shutil.copytree(releases[0] / "saved_model", tmp_path / "saved_model")
    with open_repair_session() as session:
        for seed, release in enumerate(releases):
            variables = release / "saved_model" / "variables"
            shutil.copytree(variables, source / "variables", dirs_exist_ok=True)
            given = request(source, images=release / "images")
            job = exporting(given, tmp_path / str(seed), "tflite-float", "onnx")
            (report,) = session.run([job(session)])
            assert (trouble(report), report.verdict) == ([], "pass")
