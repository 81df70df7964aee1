"""The manual's commands and examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ssdgate.base.environment import child_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.skipif(
    not os.environ.get("SSDGATE_TEST_DOCS"), reason="slow, so left to `tox -e wheel`"
)
def test_commands_run(tmp_path):
    """Every `sh` block of docs/, in one folder that two pages set up; and CI's lines."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = child_environment() | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    pages = sorted(PAGES[1:], key=lambda page: page.name not in ("gating.md", "tutorial.md"))
    (tmp_path / "test_mine.py").write_text("\n".join(blocks(ROOT / "docs" / "api.md", "python")))
    tutorial, printed = ROOT / "docs" / "tutorial.md", ""
    env["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary.md")
    workflow, hooks = map(yaml.safe_load, blocks(ROOT / "docs" / "ci.md", "yaml"))
    in_ci = workflow["jobs"]["gate"]["steps"][-1]["run"], hooks["repos"][0]["hooks"][0]["entry"]
    for block in (*(block for page in pages for block in blocks(page, "sh")), *in_ci):
        result = subprocess.run(
            ["sh", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, block + result.stdout[-3000:] + result.stderr[-3000:]
        printed += f" {' '.join(result.stdout.split())}"
    for block in blocks(tutorial, "console"):
        assert [part for part in block.split("...") if " ".join(part.split()) not in printed] == []
