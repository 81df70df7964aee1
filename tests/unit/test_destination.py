"""The `--out` folder belongs to one run, and gets everything or nothing."""

import os
import stat

import pytest

from ssdgate.base.errors import UsageError
from ssdgate.cli import main
from ssdgate.repair.destination import claim


@pytest.fixture
def finished(tmp_path):
    (folder := tmp_path / "finished").mkdir()
    (folder / "model.tflite").write_text("ours")
    return folder


@pytest.fixture(params=["new", "nested", "empty", "current"])
def out(request, tmp_path, monkeypatch):
    (parent := tmp_path / "parent").mkdir()
    folder = parent / ("a/b/out" if request.param == "nested" else "out")
    if request.param in ("empty", "current"):
        folder.mkdir()
    if request.param == "current":
        monkeypatch.chdir(folder)
    return folder


def files_in(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_second_run_is_refused_at_its_start(out, finished, tmp_path):
    with claim(out) as destination:
        with pytest.raises(UsageError, match="another run"), claim(out):
            pass
        destination.publish(finished)
    assert files_in(tmp_path / "parent") == files_in(out) == {"model.tflite": "ours"}


def test_a_file_that_is_saved_there_meanwhile_is_kept(out, finished, tmp_path):
    with claim(out) as destination:
        out.mkdir(exist_ok=True)
        (out / "model.tflite").write_text("theirs")
        with pytest.raises(UsageError, match="no longer empty"):
            destination.publish(finished)
    assert files_in(tmp_path / "parent") == {"model.tflite": "theirs"}


def test_a_run_that_publishes_nothing_leaves_nothing(out, tmp_path):
    before = [*tmp_path.rglob("*")]
    with claim(out):
        pass
    assert [*tmp_path.rglob("*")] == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_an_existing_folder_keeps_its_permissions(finished, tmp_path):
    (out := tmp_path / "out").mkdir()
    out.chmod(0o750)
    with claim(out) as destination:
        destination.publish(finished)
    assert stat.S_IMODE(out.stat().st_mode) == 0o750


@pytest.mark.parametrize("command", [["check"], ["fix", "--out=out"]])
def test_two_reports_cannot_share_a_file(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*command, ".", "--json=report", "--html=./report"]) == 2
    assert "both the json and the html report" in capsys.readouterr().err
