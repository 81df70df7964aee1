"""The suites, generators and goldens, which ship beside the package but are never imported by it."""

import subprocess
import sys
from pathlib import Path

from ssdgate.environment import child_environment
from ssdgate.errors import ExitCode, InternalError, UsageError

_PACKAGE = Path(__file__).parent
# A wheel holds a copy; in a checkout they are at the top.
ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]
SUITES = ROOT / "suites"


def generate(folder: Path, *, seed: int = 0) -> None:
    """Write a synthetic release. A child does it, which keeps TensorFlow out of this process."""
    command = [sys.executable, "-m", "generators", "release", str(folder.absolute()), str(seed)]
    child = subprocess.run(
        command, cwd=ROOT, env=child_environment(), capture_output=True, text=True, errors="replace"
    )
    if child.returncode == ExitCode.MISUSE:
        raise UsageError(child.stderr.strip().splitlines()[-1])
    if child.returncode:
        raise InternalError(f"The generator failed:\n{child.stderr[-4000:]}")
