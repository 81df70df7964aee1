"""The suites, generators and goldens, which ship beside the package. It never imports them."""

import subprocess
import sys
from pathlib import Path

from ssdgate.base.environment import child_environment
from ssdgate.base.errors import ExitCode, InternalError, UsageError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy; in a checkout they are at the top.
ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]
SUITES = ROOT / "suites"
GOLDEN = ROOT / "golden"
KNOWN_DEFECTS = ROOT / "generators" / "known_defects.toml"


def run_generators(*arguments: str) -> str:
    """Run `python -m generators`, and return what it prints."""
    child = subprocess.run(
        [sys.executable, "-m", "generators", *arguments],
        cwd=ROOT,
        env=child_environment() | {"PYTHONSAFEPATH": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if child.returncode == ExitCode.MISUSE:
        raise UsageError(child.stderr.strip().splitlines()[-1])
    if child.returncode:
        raise InternalError(f"The generator failed:\n{child.stderr[-4000:]}")
    return child.stdout
