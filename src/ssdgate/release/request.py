"""What the user asked to have checked, and what ssdgate adds to that."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from ssdgate.runtimes.command import RuntimeCommand

DEFAULT_FUZZ = 24


@dataclass(frozen=True)
class Target:
    """Where a release is meant to run: a runtime version, a device or a host library."""

    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        from ssdgate.formats.opencv import target as opencv
        from ssdgate.formats.registry import hosts
        from ssdgate.runtimes.registry import runtimes

        if (text := text.replace(" ", "").lower()) in hosts():
            return cls(text)
        known = [name for name, runtime in runtimes().items() if runtime.op_table] + [opencv.NAME]
        parts = re.fullmatch(r"(\w+)==(\d{1,4}\.\d{1,3})(\.\d+)?", text)
        if parts is None or parts[1] not in known:
            raise ValueError(
                f"{text!r} is not a target. Write {', '.join(hosts())}, or one of "
                f"{', '.join(known)} with a version, as in tflite==2.14"
            )
        return cls(parts[1], parts[2])

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True, kw_only=True)
class Request:
    """The paths and options that the user gave."""

    paths: tuple[Path, ...]
    base: Path = Path()  # relative paths start here, and reports name files from here
    images: Path | None = None
    annotations: Path | None = None
    reference: Path | None = None
    baseline: Path | None = None
    config: Path | None = None
    app: str | None = None  # the command that starts the user's application
    detections: Path | None = None  # what that application found elsewhere
    # The user's own variables, for that command. ssdgate's child processes get others.
    environment: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    max_latency_ms: float | None = None
    max_map_drop: float | None = None  # in points, where 100 is a perfect mAP
    fuzz: int = DEFAULT_FUZZ
    seed: int = 0
    replay: Path | None = None  # the one image to fuzz with
    save_images: Path | None = None
    html: bool = False  # whether to collect the figures of an HTML report
    strict: bool = False
    runtimes: tuple[RuntimeCommand, ...] = ()
    targets: tuple[Target, ...] = ()

    @property
    def has_application(self) -> bool:
        return self.app is not None or self.detections is not None


@dataclass(frozen=True)
class Task:
    """A request, and what ssdgate itself adds in order to carry it out."""

    request: Request
    _: KW_ONLY
    scratch: Path | None = None  # whoever names this folder also removes it
    # Pairs of a path as reports show it, such as an archive's, and where its content really is.
    mounts: tuple[tuple[Path, Path], ...] = ()

    # For a generated release:
    golden: Path | None = None  # replaces the release's own golden.json
    exports: tuple[str, ...] = ()  # the export paths to check; empty means all
    known_defects: Path | None = None

    # For the working copy of `fix` and `export`, to which the original's configs still apply:
    configs: tuple[Path, ...] | None = None  # replace the configs that lie in the copy
    declarations_only: bool = False  # use only the [[artifact]] entries of the configs
    originals: tuple[tuple[Path, Path], ...] = ()  # pairs of a copied file and its original
    original_roots: tuple[Path, ...] = ()  # where the user's own paths are
    calibration_images: tuple[str, ...] = ()  # these are left out of every check
    # Fuzzing and latency are skipped if the other checks show that a file in here needs repair.
    repairable_folder: Path | None = None

    @classmethod
    def of(cls, given: "Request | Task") -> "Task":
        return given if isinstance(given, Task) else cls(given)

    def new_folder(self) -> Path:
        """Return a new folder, which is removed with `scratch`, or else when this process ends."""
        folder = Path(tempfile.mkdtemp(prefix="ssdgate-", dir=self.scratch))
        if self.scratch is None:
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def locate(self, path: Path) -> Path:
        """Return where a path that the user gave, or that a report shows, really is."""
        located = (self.request.base / path).absolute()
        for shown, content in self.mounts:
            if located.is_relative_to(shown):
                return content / located.relative_to(shown)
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


def points(text: str) -> float:
    """Parse an amount of mAP, from 0 to 100."""
    if not 0 <= (value := float(text)) <= 100:
        raise ValueError(text)
    return value
