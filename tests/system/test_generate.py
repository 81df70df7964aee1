"""`ssdgate generate` and `ssdgate toolchain`."""

import hashlib
import json
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest

from generators.paths import PATHS
from generators.specs import SPECS
from ssdgate.cli import main
from ssdgate.release.golden import read_manifest
from ssdgate.runtimes.converter import ConversionError, ConverterProcess
from support.editing import edited_tflite
from support.running import COMMAND, ssdgate


def test_release_holds_what_a_real_one_does_and_its_manifest_is_true(release):
    manifest = read_manifest(release)
    assert manifest.files.keys() >= {
        "checkpoint/model.ckpt.index",
        "frozen_inference_graph.pb",
        "tflite/model_float.tflite",
        "tflite/model_uint8.tflite",
        "openvino/fp32/model.xml",
        "openvino/fp32/model.bin",
        "pipeline.config",
        "label_map.pbtxt",
        "annotations.json",
        "golden.json",
    }
    assert manifest.versions.keys() >= {"tensorflow", "openvino", "numpy"}
    for name, digest in manifest.files.items():
        assert hashlib.sha256((release / name).read_bytes()).hexdigest() == digest
    for image in json.loads((release / "annotations.json").read_text())["images"]:
        assert f"images/{image['file_name']}" in manifest.files


def test_list_names_every_model_and_path(capsys):
    assert main(["generate", "--list"]) == 0
    assert set(capsys.readouterr().out.split()) >= {*SPECS, *PATHS}


def test_toolchain_covers_every_model_and_path():
    assert {model for path in PATHS.values() for model in path.models} == set(SPECS)
    assert all(path.models for path in PATHS.values())


@pytest.mark.parametrize("arguments", [["--model", "yolo"], ["--paths", "coreml"]])
def test_unknown_name_leaves_nothing_behind(arguments, tmp_path, capsys):
    assert main(["generate", str(tmp_path / "r"), *arguments]) == 2
    assert arguments[1] in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_users_files_are_never_overwritten(force, release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "r")
    (folder / "images" / "mine.png").write_text("precious")
    assert main(["generate", str(folder), *force]) == 2
    assert (folder / "images" / "mine.png").read_text() == "precious"


@pytest.mark.slow
def test_interrupted_run_leaves_nothing_behind(tmp_path):
    with subprocess.Popen([*COMMAND, "generate", tmp_path / "r"]) as process:
        while process.poll() is None and not any(tmp_path.rglob("golden.json")):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_force_replaces_a_release_and_a_failed_path_costs_only_itself(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "r")
    options = "--force", "--model", "ssdlite_v2", "--seed", "7"
    result = ssdgate("generate", folder, *options, "--paths", "ir_from_tflite,tflite_tf2_*t")
    assert result.returncode == 1
    assert "ir_from_tflite was not written. The converter refuses it" in result.stdout
    manifest = read_manifest(folder)
    assert (manifest.model, manifest.seed) == ("ssdlite_v2", 7)
    assert (folder / "tflite" / "model_tf2_float.tflite").exists()
    assert not (folder / "openvino").exists()
    assert not (folder / "frozen_inference_graph.pb").exists()


def test_converter_that_crashes_or_overruns_is_reported_and_replaced():
    with closing(ConverterProcess("os")) as converter:
        with pytest.raises(ConversionError, match="crashes"):
            converter.call("_exit", 1)
        assert converter.call("getenv", "OPENVINO_TELEMETRY_OPTOUT") == "1"
    with closing(ConverterProcess("time")) as converter:
        with pytest.raises(ConversionError, match="hangs"):
            converter.call("sleep", 60, limit=0.001)
        converter.call("sleep", 0)


@pytest.fixture
def kept(release, tmp_path):
    """Kept releases in which the TFLite files go by other path names."""

    def keep(**names):
        folder = shutil.copytree(release, tmp_path / "mobilenet_v1")
        manifest = json.loads((folder / "manifest.json").read_text())
        for export in manifest["exports"]:
            export["path"] = names.get(export["path"], export["path"])
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    return keep


def toolchain(folder, paths):
    result = ssdgate("toolchain", "--from", folder.parent, "--paths", paths)
    return result.returncode, " ".join(result.stdout.split())


def test_toolchain_fails_only_the_path_that_is_wrong(kept, float_model):
    folder = kept()
    with edited_tflite(float_model, folder / "tflite" / "model_uint8.tflite") as file:
        file.set_options(h_scale=4.0)
    code, table = toolchain(folder, "tflite_*")
    assert code == 1
    assert "tflite_float pass tflite_uint8 fail" in table


@pytest.mark.slow
def test_known_defect_that_is_gone_fails_the_run(kept):
    code, table = toolchain(kept(tflite_uint8="ir_from_tflite"), "tflite_float,ir_from_tflite")
    assert code == 1
    assert "A known defect is gone" in table


@pytest.mark.parametrize(
    ("error", "code", "cell"),
    [
        ("No translator found for TFLite_Detection_PostProcess", 0, "xfail"),
        ("Disk full", 1, "fail"),
    ],
)
@pytest.mark.slow
def test_known_defect_excuses_only_its_own_symptom(error, code, cell, kept):
    folder = kept()
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["exports"].append({"path": "ir_from_tflite", "file": "a.xml", "error": error})
    (folder / "manifest.json").write_text(json.dumps(manifest))
    result, table = toolchain(folder, "tflite_float,ir_from_tflite")
    assert result == code
    assert f"ir_from_tflite {cell} tflite_float pass" in table
