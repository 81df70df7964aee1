"""Programs and configs that were written for earlier versions still work. See tests/schema_1."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.running import causes, check_all, findings, request

STORED = Path(__file__).parents[1] / "schema_1"
COMMITS = ("c3c5dc5", "ca74815")


@pytest.fixture(scope="module")
def old_release(ssd_release, tmp_path_factory):
    """The release that the stored files describe, with the old goldens and manifest."""
    folder = tmp_path_factory.mktemp("old") / "release"
    shutil.copytree(ssd_release(paths=["tflite_float", "tflite_uint8"]), folder)
    for name in ("golden.json", "manifest.json"):
        old, new = (json.loads((f / name).read_bytes()) for f in (STORED / COMMITS[0], folder))
        assert old["weights_sha256"] == new["weights_sha256"]
        shutil.copy(STORED / COMMITS[0] / name, folder)
    return folder


def test_old_configs_still_gate_their_release(old_release, tmp_path):
    requests = {}
    for commit in COMMITS:
        for change in ("none", "input type"):
            folder = shutil.copytree(old_release, tmp_path / commit / change)
            shutil.copy(STORED / commit / "ssdgate.toml", folder)
            if change == "input type":
                shutil.copy(
                    folder / "tflite/model_float.tflite", folder / "tflite/model_uint8.tflite"
                )
            requests[commit, change] = request(folder)
    reports = check_all(requests)
    for commit in COMMITS:
        assert reports[commit, "none"].verdict == "pass"
        assert findings(reports[commit, "none"], "pass", check="golden")
        assert "input-type" in causes(reports[commit, "input type"])


def anchors_of(model):
    interpreter = Interpreter(str(model))
    (anchors,) = (t for t in interpreter.get_tensor_details() if [*t["shape"]] == [272, 4])
    return interpreter.get_tensor(anchors["index"])


@pytest.mark.slow
def test_old_programs_still_run(old_release, tmp_path):
    shutil.copytree(old_release, tmp_path / "previous")
    release = shutil.copytree(old_release, tmp_path / "release")
    # The later config has every key of the earlier one.
    shutil.copy(STORED / COMMITS[-1] / "every_key.toml", release)
    np.save(release / "anchors.npy", anchors_of(release / "tflite/model_float.tflite"))
    shutil.copy(STORED / COMMITS[0] / "pytest.ini", tmp_path)
    for commit in COMMITS:
        (tmp_path / commit).mkdir()
        shutil.copy(STORED / commit / "program.py", tmp_path / commit)
    programs = [f"{commit}/program.py" for commit in COMMITS]
    command = [sys.executable, "-m", "pytest", "-rfEs", *programs]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    # As at ca74815: a check that used to run may not be skipped now.
    assert " 7 skipped" in run.stdout, run.stdout
    assert all((tmp_path / f"plugin.{suffix}").exists() for suffix in ("json", "html", "md"))
