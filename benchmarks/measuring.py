"""Times whole processes."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil

from ssdgate.base.environment import FOR_SPEED, child_environment

_ROUNDS = 3
SSDGATE = [sys.executable, "-m", "ssdgate"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of all its processes together
    output: str
    own_cpu: float  # CPU seconds of it and its direct children, without the runtimes' workers


def measure(
    *command: object, cwd: Path | None = None, source: Path | None = None, expected_status: int = 0
) -> Cost:
    # The programs that ssdgate is compared with keep their defaults, such as using every core.
    env = {k: v for k, v in child_environment().items() if k not in FOR_SPEED}
    env |= {"PYTHONPATH": str(source)} if source else {}
    with tempfile.TemporaryFile("w+") as log:
        started, peak, cpu = time.perf_counter(), 0, dict[int, float]()
        process = psutil.Popen([*map(str, command)], stdout=log, stderr=log, cwd=cwd, env=env)
        while True:
            with contextlib.suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu |= {p.pid: sum(p.cpu_times()[:2]) for p in (process, *process.children())}
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.5)
                break
        seconds = time.perf_counter() - started
        log.seek(0)
        if status != expected_status:
            raise subprocess.CalledProcessError(status, [*map(str, command)], log.read())
        return Cost(seconds, peak / 2**20, log.read(), sum(cpu.values()))


def in_turns(ours: Callable[[], Cost], theirs: Callable[[], Cost]) -> tuple[float, float]:
    """Return the median seconds of each. They alternate, so that machine load affects both."""
    rounds = [(ours().seconds, theirs().seconds) for _ in range(_ROUNDS)]
    return median(first for first, _ in rounds), median(second for _, second in rounds)


def image_folder(source: Path, scratch: Path, count: int) -> Path:
    """Return a folder of `count` images, made by repeating those in `source`."""
    folder = scratch / f"{source.name}-{count}"
    if not folder.exists():
        folder.mkdir()
        photos = cycle(sorted(source.glob("*.jpg")))
        for number, photo in enumerate(islice(photos, count)):
            # Decoders ignore the added bytes. Without them, `fix` would leave the copies out.
            (folder / f"{number}.jpg").write_bytes(photo.read_bytes() + number.to_bytes(4))
    return folder
