"""The manual's commands and examples run, and its lists are whole."""

import re
import shlex
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from ssdgate import checks
from ssdgate.base.findings import Cause, Check, Finding
from ssdgate.base.remedies import Remedy
from ssdgate.cli import build_parser
from ssdgate.release import settings
from ssdgate.report.model import ArtifactEntry
from ssdgate.report.repairs import Change, Unrepaired

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "suites" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KEYS = (
    settings.Settings,
    settings.Declaration,
    settings.Limits,
    settings.AccuracyLimits,
    settings.Waiver,
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("causes.md", Cause),
        ("checks.md", Check),
        ("api.md", checks.__all__),
        ("gating.md", Finding.__struct_fields__ + ArtifactEntry.__struct_fields__),
        ("repairing.md", Change.__struct_fields__ + Unrepaired.__struct_fields__),
        ("gating.md", [kind.__struct_config__.tag for kind in get_args(Remedy)]),
        ("configuration.md", [field for kind in KEYS for field in kind.__struct_fields__]),
    ],
)
def test_page_lists_every_name(page, names):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [name for name in names if not re.search(rf"[`\[.]{name}[`\]().]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_are_valid(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
    for block in blocks(page, "toml"):
        msgspec.toml.decode(block, type=settings.Settings)


@pytest.mark.parametrize("guide", ["tutorial", "applications", "shipping", "ci", "toolchain"])
def test_every_command_of_a_guide_is_in_a_block_that_is_run(guide):
    page = ROOT / "docs" / f"{guide}.md"
    others = "".join(blocks(page, "(?:text|console)"))
    assert blocks(page, "sh")
    assert re.findall(r"^(?:\$ |ssdgate ).*", others, re.MULTILINE) == []


def test_the_help_has_a_valid_example_of_every_command():
    text = (parser := build_parser()).format_help()
    examples = [shlex.split(line) for line in re.findall(r"^    ssdgate (.*)", text, re.MULTILINE)]
    assert all(parser.parse_args(words).run for words in examples)
    commands = re.findall(r"^    (\w+)", text.partition("options:")[0], re.MULTILINE)
    assert {words[0] for words in examples} == {*commands}
