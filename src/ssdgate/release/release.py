"""A release, and the exports in it that will be checked."""

from dataclasses import dataclass, field
from pathlib import Path

from ssdgate.base.findings import Cause, Check, Finding, Judgement
from ssdgate.base.pytorch_wording import for_pytorch
from ssdgate.base.remedies import AvoidFastKernels, Remedy
from ssdgate.base.wording import worded
from ssdgate.detection.types import Array
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.graph.io_spec import IOSpec
from ssdgate.release.config import Config
from ssdgate.release.defects import Defect
from ssdgate.release.generated import Generated
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.request import Request, Target, Task
from ssdgate.release.settings import Declaration
from ssdgate.release.spec import Training
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.runtime import Runtime
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.pipeline import Pipeline


@dataclass(frozen=True, eq=False, kw_only=True)
class Export:
    """One model file on one runtime, with all that the release says about it."""

    name: str
    short_name: str
    model: ModelFile
    spec: IOSpec  # only the defaults, if the file could not be read
    declared: Declaration
    anchors: Array | None  # as declared
    training: Training
    family: int  # 0 for the reference's network
    runtime: Runtime | None  # None if the file could not be read
    python: RuntimeCommand | None  # that hosts the runtime; None for this Python
    defect: Defect | None

    @property
    def detector(self) -> Detector:
        return self.model.readable

    @property
    def command(self) -> str | None:
        return self.python.command if self.python else None

    def word(self, remedy: Remedy) -> str:
        """Return a remedy in the words of the tools that made or run this file."""
        if isinstance(remedy, AvoidFastKernels) and self.runtime:
            return self.runtime.avoiding_fast_kernels or worded(remedy)
        own = self.model.detector and self.model.detector.head.word(remedy)
        in_pytorch = own or (self.training.from_pytorch and for_pytorch(remedy))
        return in_pytorch or self.model.file_format.word(remedy)


@dataclass(frozen=True, kw_only=True)
class Release:
    request: Request
    exports: tuple[Export, ...]  # the best reference first
    supporting: dict[str, ModelFile]
    excluded: dict[str, ModelFile]
    pipelines: dict[str, Pipeline]
    label_maps: dict[str, LabelMap]
    empty_side_files: tuple[str, ...]
    mo_configs: dict[str, Path]
    images: dict[str, Path]  # if empty, generated scenes are used
    generated: Generated | None
    targets: tuple[Target, ...]
    config: Config
    truth: GroundTruth | None
    baseline: "Release | None"
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)  # of its network
    unreadable: dict[str, str] = field(default_factory=dict)  # files, and why
    mounts: tuple[tuple[Path, Path], ...] = ()  # as in `Task`
    scratch: Path | None = None  # likewise
    packed: tuple[str, ...] = ()  # archives that were not unpacked
    # Unrelated models are checked separately: each group is a release of its own.
    groups: tuple["Release", ...] = ()
    group: int = 0
    others: tuple[Export, ...] = ()

    @property
    def parts(self) -> tuple["Release", ...]:
        return self.groups or (self,)

    @property
    def all_exports(self) -> tuple[Export, ...]:
        return self.exports + self.others

    def locate(self, path: Path) -> Path:
        """Return where a path that the user gave, or that a report shows, really is."""
        return Task(self.request, mounts=self.mounts).locate(path)

    @property
    def has_one_model(self) -> bool:
        """Whether there is only one model, leaving out copies and files that cannot be run."""
        return len({model.fingerprint for model in self.runnable_models}) <= 1

    @property
    def runnable_models(self) -> list[ModelFile]:
        models = (export.model for export in self.exports)
        return [m for m in models if not (m.problem and m.problem.cause is Cause.CANNOT_RUN)]

    def finding(self, check: Check, name: str | None, judgement: Judgement) -> Finding:
        """Return a judgement as a finding, with its fix worded for the file's toolchain."""
        name = judgement.about or name
        words = (export.word for export in self.all_exports if export.name == name)
        return judgement.finding(check, name, next(words, worded))

    def class_names(self, *counts: int) -> dict[int, str]:
        """Return names by 0-based class, from the label map that best fits these class counts."""
        maps = [labels.read_for(counts) for labels in self.label_maps.values()]
        fitting = [m for m in maps if max(m.by_class, default=0) + 1 in counts]
        fitting = fitting or [m for m in maps if m.certain and any(map(m.fits, counts))]
        usable = fitting or [m for m in maps if m.certain and not (m.is_list and counts)]
        return min(usable, key=lambda m: (not m.certain, m.is_list)).by_class if usable else {}
