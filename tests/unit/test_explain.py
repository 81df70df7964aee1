"""`ssdgate explain` prints the manual's section on each cause."""

import re
import tomllib
from pathlib import Path

import pytest

from ssdgate.base.findings import Cause
from ssdgate.cli import main
from ssdgate.report.explanations import explanations

ROOT = Path(__file__).parents[2]


@pytest.fixture
def explain(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*words):
        status = main(["explain", *words])
        return status, "".join(capsys.readouterr())

    return run


def test_each_cause_has_one_section_and_each_section_is_a_cause():
    assert sorted(explanation.cause for explanation in explanations()) == sorted(Cause)


def test_each_section_gives_the_symptom_the_proof_and_the_fix_in_that_order():
    for explanation in explanations():
        labels = re.findall(r"^(Symptom|Proof|Fix)\. ", "\n".join(explanation.paragraphs), re.M)
        assert labels == ["Symptom", "Proof", "Fix"], explanation.cause
        assert explanation.paragraphs[0].startswith("Symptom."), explanation.cause


def test_every_word_of_a_section_is_printed(explain):
    page = (ROOT / "docs" / "causes.md").read_text("utf-8")
    for cause in Cause:
        section = page.partition(f"### `{cause}`\n")[2].partition("\n#")[0]
        status, printed = explain(cause)
        expected = re.findall(r"\w+", re.sub(r"\]\([^)]*\)", "", f"{cause} {section}"))
        assert (status, re.findall(r"\w+", re.sub(r"\(docs/\S+\)", "", printed))) == (0, expected)
        assert not re.search(r"\*\*|\]\(", printed)
        assert max(map(len, printed.splitlines())) <= 80


def test_without_a_cause_all_are_listed(explain):
    status, printed = explain()
    assert (status, {*re.findall(r"^  (\S+)  ", printed, re.M)}) == (0, {*Cause})


@pytest.mark.parametrize("words", ["[input-range]", "INPUT_RANGE", "input range"])
def test_an_id_is_found_however_it_is_spelt(words, explain):
    assert explain(*words.split()) == explain("input-range")


def test_a_symptom_finds_its_causes(explain):
    assert explain("has no len()") == explain("output-order")
    _, printed = explain("op type not registered")
    assert re.findall(r"^  (\S+)  ", printed, re.M) == ["version-skew", "converter-input"]


@pytest.mark.parametrize(
    ("words", "hint"),
    [("chanel-order", "Did you mean channel-order?"), ("\x1b[31m(", "`ssdgate explain` lists")],
)
def test_a_wrong_id_exits_2_with_the_nearest(words, hint, explain):
    status, printed = explain(words)
    assert (status, hint in printed, "\x1b" in printed) == (2, True, False)


def test_the_wheel_holds_the_page():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    copied = build["targets"]["wheel"]["force-include"]
    assert copied["docs/causes.md"] == "ssdgate/_bundle/docs/causes.md"
