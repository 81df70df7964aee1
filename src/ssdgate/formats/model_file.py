"""All that the gate knows of a format is in one record. No other code asks for a format's name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ssdgate.base.findings import Judgement, ModelError
from ssdgate.base.remedies import Remedy
from ssdgate.base.scaling import Scaling
from ssdgate.base.wording import worded
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector, Precision, Program, Sourced
from ssdgate.formats.export_job import Tools
from ssdgate.formats.op_table import Table
from ssdgate.graph.graph import Ports


@dataclass(frozen=True, eq=False, kw_only=True)
class Runtime:
    name: str  # as in --runtime and --target
    extra: str  # that installs it
    adapter: str  # source for the worker, whose docstring says what it must define
    probe: Program  # the smallest model: a runtime works if it can run this
    imports: str  # the line that a snippet needs
    table: Callable[[], Table] | None = None
    lacked_before: tuple[str, str] | None = None  # a release older than the table, and a feature
    converting_for: str = "Convert it with the tools of version {}."
    fast_kernels: str | None = None  # what a program with plain kernels turns off
    planar: bool = False  # its inner tensors are NCHW
    leaves_rows_unwritten: bool = False  # past the count


@dataclass(frozen=True)
class Host:
    """A device or library that takes only some files of a format."""

    name: str  # as in --target
    judge: Callable[["ModelFile", Sourced[Scaling] | None], Judgement]  # and what it must be fed
    kind: str = ""  # of `ssdgate export`, that suits it best
    precision: Precision | None = None  # the only one that it takes


@dataclass(frozen=True, eq=False)
class FileFormat:
    """One with no runtime is of a file that is named, and whose reader says why it is not run."""

    format: str
    recognises: Callable[[bytes, Path], bool]  # by the file's first bytes
    read: Callable[[Path], Detector]
    companions: Callable[[Path], list[Path]] = lambda path: []
    suffix: str | None = None
    # Names that only a model of this format would bear, if its suffix does not tell.
    named_like: Callable[[Path], bool] | None = None
    misnamed: Callable[[Path, Detector | None], ModelError | None] = lambda path, detector: None
    runtime: Runtime | None = None
    ports: Callable[[Path], Ports] | None = None  # of any file that parses, detector or not
    checkpoint: Callable[[Path], Checkpoint | None] = lambda path: None
    # Lines that run the file at a path on `x`, and name each returned tensor by its role.
    snippet: Callable[[str, Detector], Iterable[str]] = lambda path, detector: ()
    word: Callable[[Remedy], str] = worded
    hosts: tuple[Host, ...] = ()
    tools: Tools | None = None
    source_rank: int | None = None  # among the training framework's own graphs; 0 is the truest


class SupportingFileError(ModelError):
    """No model, yet at home beside one. It fails only when it is offered as the model."""


class NoNetworkError(ModelError):
    """A file takes an image but holds no network, so it is a broken export of any kind of model."""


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
        """A graph that was converted from PyTorch is not training's own."""
        converted = self.detector and self.detector.conventions.from_pytorch
        return None if converted else self.file_format.source_rank

    @property
    def runtime(self) -> Runtime | None:
        return self.file_format.runtime if self.detector else None


def by_position(detector: Detector) -> str:
    """The line of a snippet that names each of its `outputs`."""
    taken = (f"outputs[{tensor.position}]" for tensor in detector.returned.values())
    return f"{', '.join(detector.returned)} = {', '.join(taken)}"
