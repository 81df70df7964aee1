"""The files and folders that the docs name exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "ssdgate"
PAGES = [ROOT / "README.md", ROOT / "suites" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def missing(paths):
    return [path for path in paths if not ((PACKAGE / path).exists() or (ROOT / path).exists())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_source_files_exist(page):
    text = page.read_text("utf-8")
    modules = re.findall(r"`(?!python/)(\w+/[\w/]+\.py)`", text)  # a kit has a folder `python`
    assert missing([*modules, *re.findall(r"src/ssdgate/[\w/]*(?:\.\w+)?", text)]) == []


def test_the_architecture_names_every_layer_and_no_missing_path():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    named = {*re.findall(r"`(\w[\w/]*(?:/|\.py))`", text)}
    assert missing(named) == []
    assert {f"{file.parent.name}/" for file in PACKAGE.glob("*/__init__.py")} <= named
