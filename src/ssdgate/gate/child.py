"""Runs the suites in a pytest child that nothing in the user's surroundings can influence."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ssdgate.base import bundle
from ssdgate.base.environment import child_environment
from ssdgate.base.errors import InternalError, UsageError
from ssdgate.gate import messages
from ssdgate.release.request import Request, Task
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit

# An empty parameter set would be skipped by default, and so pass an empty release.
_PYTEST_INI = """[pytest]
empty_parameter_set_mark = fail_at_collect
junit_suite_name = ssdgate
"""
_PLUGINS = (
    "ssdgate.plugin",
    "ssdgate.plugin.reporter",
    "pytest_benchmark.plugin",
    "no:cacheprovider",
    "no:unraisableexception",  # it collects garbage five times at the end
)


@dataclass(frozen=True)
class Results:
    reports: list[Report]  # one for each request
    exhibits: list[Exhibit]
    junit: bytes
    log: str  # pytest's own output


def run_suites(
    requests: Sequence[Request | Task], on_progress: Callable[[messages.Progress], None]
) -> Results:
    with tempfile.TemporaryDirectory(prefix="ssdgate-") as name:
        scratch = Path(name)
        (scratch / "pytest.ini").write_text(_PYTEST_INI)
        messages.write_requests(scratch, [replace(Task.of(r), scratch=scratch) for r in requests])
        ending, log = _listen(scratch, on_progress)
        if isinstance(ending, messages.Misuse):
            raise UsageError(ending.message)
        if ending is None:
            raise InternalError(f"The suites broke off:\n{log[-6000:]}")
        return Results(ending.reports, ending.exhibits, (scratch / "junit.xml").read_bytes(), log)


def _command(scratch: Path) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "ssdgate.plugin.child_main", str(bundle.SUITES)),
        f"--config-file={scratch / 'pytest.ini'}",
        f"--rootdir={bundle.SUITES}",
        f"--confcutdir={bundle.SUITES}",
        "--noconftest",
        "--import-mode=importlib",
        "--assert=plain",  # or pytest would recompile Hypothesis on every run
        *(argument for plugin in _PLUGINS for argument in ("-p", plugin)),
        f"--junitxml={scratch / 'junit.xml'}",
        *("--capture=no", "--quiet", "--tb=short", "--disable-warnings", "--benchmark-quiet"),
    ]


def _listen(
    scratch: Path, on_progress: Callable[[messages.Progress], None]
) -> tuple[messages.Misuse | messages.Finished | None, str]:
    ending, log = None, b""
    decoder = msgspec.json.Decoder(messages.Event)
    with subprocess.Popen(
        _command(scratch),
        cwd=scratch,
        env=child_environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdin=subprocess.PIPE,  # never written: the child ends when this closes
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        assert child.stdout
        try:
            for line in child.stdout:
                printed, marked, encoded = line.partition(messages.MARK)
                log += printed
                event = decoder.decode(encoded) if marked else None
                if isinstance(event, messages.Progress):
                    on_progress(event)
                elif event:
                    ending = event
        except BaseException:
            child.kill()  # its workers end when their pipes close
            raise
    return ending, log.decode(errors="replace")
