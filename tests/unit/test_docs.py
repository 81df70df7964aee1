"""The manual's commands and examples run, and its lists are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from ssdgate import checks
from ssdgate.base.environment import child_environment
from ssdgate.base.findings import Cause, Check
from ssdgate.release import settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.skipif(
    not os.environ.get("SSDGATE_TEST_DOCS"), reason="slow, so left to `tox -e wheel`"
)
def test_commands_run(tmp_path):
    """Every `sh` block of docs/, in one folder, after the one that sets it up."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = child_environment() | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    pages = sorted(PAGES[1:], key=lambda page: page.name != "gating.md")
    (tmp_path / "test_mine.py").write_text("\n".join(blocks(ROOT / "docs" / "api.md", "python")))
    for block in (block for page in pages for block in blocks(page, "sh")):
        result = subprocess.run(
            ["sh", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, block + result.stdout[-3000:] + result.stderr[-3000:]
