"""What the user asked to have checked."""

import atexit
import os
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

DEFAULT_FUZZ = 24


@dataclass(frozen=True)
class RuntimeCommand:
    """A command that starts Python, here or on another machine, to host one runtime."""

    name: str
    command: str
    folder: Path  # where it is run

    def __post_init__(self) -> None:
        from ssdgate.formats.registry import runtimes  # here, so that the plugin loads no NumPy

        if self.name not in runtimes() or not self.words:
            raise ValueError(
                f"name one of {', '.join(runtimes())} and a Python command, "
                "as in tflite='ssh pi python3'"
            )

    @property
    def words(self) -> list[str]:
        # On Windows a backslash separates folders.
        escaped = self.command.replace("\\", "\\\\") if os.name == "nt" else self.command
        words = shlex.split(escaped)
        return [*map(os.path.expanduser, words[:1]), *words[1:]]


@dataclass(frozen=True)
class Target:
    """Where a release is meant to run: one release of a runtime, or a host."""

    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        from ssdgate.formats.registry import hosts, runtimes

        if (text := text.replace(" ", "").lower()) in hosts():
            return cls(text)
        known = [name for name, runtime in runtimes().items() if runtime.table]
        parts = re.fullmatch(r"(\w+)==(\d{1,4}\.\d{1,3})(\.\d+)?", text)
        if parts is None or parts[1] not in known:
            raise ValueError(
                f"{text!r} is no target. Write {', '.join(hosts())}, or one of {', '.join(known)} "
                "with a version, as in tflite==2.14"
            )
        return cls(parts[1], parts[2])

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: tuple[Path, ...]
    images: Path | None = None
    reference: Path | None = None
    config: Path | None = None
    max_latency_ms: float | None = None
    fuzz: int = DEFAULT_FUZZ
    seed: int = 0
    replay: Path | None = None  # the one image to fuzz with
    save_images: Path | None = None
    annotations: Path | None = None
    baseline: Path | None = None
    exhibits: bool = False  # gather pictures for an HTML report
    strict: bool = False
    runtimes: tuple[RuntimeCommand, ...] = ()
    targets: tuple[Target, ...] = ()
    # For a synthetic release: other goldens than its own, some of its exports, and what to excuse.
    golden: Path | None = None
    exports: tuple[str, ...] = ()
    known_defects: Path | None = None
    # Relative paths start here, and reports name files from here.
    base: Path = Path()
    scratch: Path | None = None  # for unpacking into; whoever names it removes it
    unpacked: tuple[tuple[Path, Path], ...] = ()  # each archive, and where its content is
    # For a copy that is being repaired, which answers to the original's configs.
    configs: tuple[Path, ...] | None = None  # instead of those that lie in it
    originals: tuple[tuple[Path, Path], ...] = ()  # each copied model, and what it is a copy of
    declarations_only: bool = False  # the configs' demands are of another release
    calibration_images: tuple[str, ...] = ()  # the images that calibration saw

    def new_folder(self) -> Path:
        """To unpack into. It goes with `scratch`, or else when this process ends."""
        folder = Path(tempfile.mkdtemp(prefix="ssdgate-", dir=self.scratch))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def locate(self, path: Path) -> Path:
        located = (self.base / path).absolute()
        for archive, content in self.unpacked:
            if located.is_relative_to(archive):
                return content / located.relative_to(archive)
        return located


def whole_number(text: str) -> int:
    if not 0 <= (value := int(text)) < 2**32:
        raise ValueError(text)
    return value


def milliseconds(text: str) -> float:
    """Parse a budget. NaN and infinity would be budgets that nothing can exceed."""
    value = float(text)
    if not 0 < value < float("inf"):
        raise ValueError(text)
    return value
