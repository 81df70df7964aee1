"""The suites, generators and goldens, which ship with the package but are never imported by it."""

import sys
from contextlib import closing
from pathlib import Path

from ssdgate.base.environment import child_environment
from ssdgate.base.errors import ExitCode, InternalError, UsageError
from ssdgate.base.process import ChildProcess

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy; in a checkout they are at the top.
ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]
SUITES = ROOT / "suites"
GOLDEN = ROOT / "golden"
KNOWN_DEFECTS = ROOT / "generators" / "known_defects.toml"


def run_generators(*arguments: str) -> str:
    """Run `python -m generators`, and return what it prints."""
    command = [sys.executable, "-m", "generators", *arguments]
    env = child_environment() | {"PYTHONSAFEPATH": "", "PYTHONIOENCODING": "utf-8"}
    with closing(ChildProcess(command, ROOT, env)) as child:
        (status, output), errors = child.wait(), child.log()
    if status == ExitCode.MISUSE:
        raise UsageError(errors.strip().splitlines()[-1])
    if status:
        raise InternalError(f"The generator failed:\n{errors[-4000:]}")
    return output.decode(errors="replace")
