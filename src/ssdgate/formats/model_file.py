"""A model file, and the record that says how to recognise, read and write its format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ssdgate.base.findings import Judgement, ModelError
from ssdgate.base.remedies import Remedy
from ssdgate.base.scaling import Scaling
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import worded
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector
from ssdgate.formats.export_job import Tools
from ssdgate.graph.graph import Ports
from ssdgate.graph.io_spec import Sourced


@dataclass(frozen=True)
class Host:
    """A target device or library, which accepts only some files of a format."""

    name: str  # as in --target
    judge: Callable[
        ["ModelFile", Sourced[Scaling] | None], Judgement
    ]  # also gets the normalization
    kind: str = ""  # the kind of `ssdgate export` that suits it best
    precision: Precision | None = None  # the only one that it takes


@dataclass(frozen=True, eq=False)
class FileFormat:
    """A file format. If ssdgate cannot run it, `read` raises an error that says why."""

    format: str
    recognises: Callable[[bytes, Path], bool]  # by the file's first bytes
    read: Callable[[Path], Detector]
    companions: Callable[[Path], list[Path]] = lambda path: []
    suffix: str | None = None
    # Whether a file's name suggests this format, where the suffix alone is not enough.
    named_like: Callable[[Path], bool] | None = None
    misnamed: Callable[[Path, Detector | None], ModelError | None] = lambda path, detector: None
    ports: Callable[[Path], Ports] | None = None  # of any file that parses, detector or not
    checkpoint: Callable[[Path], Checkpoint | None] = lambda path: None
    word: Callable[[Remedy], str] = worded
    hosts: tuple[Host, ...] = ()
    tools: Tools | None = None
    source_rank: int | None = None  # preference among training's own formats; 0 is the best


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFile:
    path: Path
    file_format: FileFormat
    sha256: str = ""
    fingerprint: str = ""  # covers its weights too, where those are in other files
    size: int = 0  # in bytes, with its weights
    detector: Detector | None = None
    problem: ModelError | None = None

    @property
    def format(self) -> str:
        return self.file_format.format

    @property
    def source_rank(self) -> int | None:
        """Return the rank of its format as a source, or None if it was converted from PyTorch."""
        converted = self.detector and self.detector.head.from_pytorch
        return None if converted else self.file_format.source_rank

    @property
    def readable(self) -> Detector:
        """Return the detector of a file that is known to be readable."""
        assert self.detector
        return self.detector
