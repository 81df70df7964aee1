"""Releases as people keep them: packed, untidy, and several in one folder."""

import gzip
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest
from tensorboard.util.tensor_util import make_ndarray, make_tensor_proto

from ssdgate import api
from support.editing import edited_graph
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow


def retrain_graph(source, target):
    random = np.random.RandomState(0)
    with edited_graph(source, target) as graph:
        for tensor in (n.attr["value"].tensor for n in graph.proto.node if n.op == "Const"):
            if (values := make_ndarray(tensor)).ndim == 4:
                moved = values * random.uniform(0.95, 1.05, values.shape)
                tensor.CopyFrom(make_tensor_proto(np.float32(moved)))


@pytest.fixture(scope="module")
def root(release, float_model, uint8_model, ssd_release, tmp_path_factory):
    root, graph = tmp_path_factory.mktemp("kept"), release / "frozen_inference_graph.pb"
    other = ssd_release("ssdlite_v2", paths=["tflite_float", "tflite_fp16"])

    def put(folder, *files):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(file, root / folder)

    put("plain/release", float_model, uint8_model, release / "pipeline.config")
    (root / "plain/release/ssdgate.toml").write_text("max_latency_ms = 0.000001")
    for form in ("zip", "gztar"):
        shutil.make_archive(root / "packed" / "release", form, root / "plain")
    put("only packed", root / "packed/release.zip")
    (root / "packed/model.tflite.gz").write_bytes(gzip.compress(uint8_model.read_bytes()))

    put("two/a", float_model, uint8_model, release / "pipeline.config", release / "label_map.pbtxt")
    put("two/b", *other.glob("tflite/*"), other / "label_map.pbtxt")
    # Of a feature extractor with another normalization, which must not reach the first.
    resnet = (other / "pipeline.config").read_text().replace("ssd_mobilenet_v2", "ssd_resnet50")
    (root / "two/b/pipeline.config").write_text(resnet)

    put("work/annotations", release / "label_map.pbtxt", release / "annotations.json")
    put("work/models/run", release / "pipeline.config", *release.glob("checkpoint/*"))
    put("work/pre-trained/coco", other / "pipeline.config", *other.glob("checkpoint/*"))
    put("work/exported/final", graph, release / "pipeline.config")
    put("work/tflite", float_model)
    with tarfile.open(root / "work/pre-trained/coco.tar.gz", "w:gz") as archive:
        archive.add(other / "checkpoint", "coco")

    for version in ("v1", "v2"):
        put(f"versions/{version}", release / "pipeline.config")
    put("versions/v2", graph, *release.glob("checkpoint/*"))
    retrain_graph(graph, root / "versions/v1/graph.pb")
    put("versions/tflite", float_model)
    shutil.copytree(root / "versions", root / "stale")
    shutil.move(root / "stale/v2/frozen_inference_graph.pb", root / "moved.pb")
    shutil.move(root / "stale/tflite/model_float.tflite", root / "stale/v2")

    put("cut", float_model, uint8_model, release / "label_map.pbtxt")
    (root / "cut/pipeline.config").write_text((release / "pipeline.config").read_text()[:200])
    return root


@pytest.fixture(scope="module")
def reports(root, release, float_model):
    def given(*paths, **options):
        return request(*paths, images=release / "images", base=root, **options)

    return check_all(
        {
            **{name: given(Path(name)) for name in ("two", "work", "versions", "stale", "cut")},
            **{name: given(Path("packed", name)) for name in ("release.zip", "release.tar.gz")},
            "only packed": given(Path("only packed")),
            "gzip": given(float_model, Path("packed/model.tflite.gz")),
            "packed baseline": given(float_model, baseline=Path("packed/release.zip")),
            "named reference": given(Path("two"), reference=Path("two/a/model_float.tflite")),
            "two with a baseline": given(Path("two"), baseline=Path("two")),
        }
    )


@pytest.mark.parametrize("case", ["release.zip", "release.tar.gz", "only packed"])
def test_an_archive_is_checked_with_the_config_inside_it(case, reports):
    assert causes(reports[case]) == {"too-slow"}
    assert len(findings(reports[case], "pass", check="heads")) == 1
    assert re.search(r"release\.(zip|tar\.gz)/release/model_float", reports[case].artifacts[0].path)


def test_one_gzipped_file_and_a_packed_baseline_are_read(reports):
    assert reports["gzip"].verdict == "pass"
    assert findings(reports["packed baseline"], "pass", check="baseline")


def test_unpacking_leaves_nothing_behind(root, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert len(api.inspect(root / "packed/release.zip").artifacts) == 2
    assert [*tmp_path.iterdir()] == []


def test_unrelated_models_are_judged_apart_each_with_its_own_config(reports):
    report = reports["two"]
    fed = {
        (a.group, a.contract["normalization"].value)
        for a in report.artifacts
        if a.role == "reference"
    }
    assert report.verdict == "pass"
    assert sorted(value == "-1..1" for _, value in fed) == [False, True]
    assert len(findings(report, "pass", check="heads")) == 2
    assert len(findings(reports["two with a baseline"], "pass", check="baseline")) == 4 * 5


def test_they_are_no_pass_against_a_reference_that_was_named(reports):
    assert reports["named reference"].verdict == "inconclusive"


def test_a_pretrained_model_in_a_workspace_is_left_alone(reports):
    assert reports["work"].verdict == "pass"
    assert "models/run" in findings(reports["work"], "pass", check="source")[0].message
    assert "left packed" in findings(reports["work"], "warn", artifact="coco.tar.gz")[0].message


def test_each_export_folder_is_a_release_and_a_loose_file_goes_by_its_weights(reports):
    groups = {a.path: a.group for a in reports["versions"].artifacts if a.role != "supporting"}
    assert not causes(reports["versions"])
    assert (
        groups["versions/tflite/model_float.tflite"]
        == groups["versions/v2/frozen_inference_graph.pb"]
    )
    assert len({*groups.values()}) == 2


def test_a_stale_export_in_a_folder_of_its_own_is_still_found_out(reports):
    assert causes(reports["stale"]) == {"weights-differ"}


def test_a_side_file_that_is_cut_short_stops_nothing_else(reports):
    (finding,) = findings(reports["cut"], "inconclusive")
    assert finding.artifact == "cut/pipeline.config"
    assert findings(reports["cut"], "pass", check="heads")
