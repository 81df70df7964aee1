"""A release, and the exports in it that will be checked."""

from dataclasses import dataclass, field
from pathlib import Path

from ssdgate.base.findings import Check, Finding, Judgement
from ssdgate.base.pytorch_wording import for_pytorch
from ssdgate.base.remedies import Remedy
from ssdgate.base.wording import worded
from ssdgate.detection.types import Array
from ssdgate.formats.checkpoint import Checkpoint
from ssdgate.formats.detector import Detector
from ssdgate.formats.model_file import ModelFile
from ssdgate.release.config import Config
from ssdgate.release.defects import Defect
from ssdgate.release.generated import Generated
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.release.request import Request, RuntimeCommand, Target, Task
from ssdgate.release.settings import Declaration
from ssdgate.release.spec import IOSpec, Training
from ssdgate.sidefiles.labels import LabelMap
from ssdgate.sidefiles.pipeline import Pipeline


@dataclass(frozen=True, eq=False, kw_only=True)
class Export:
    """One artifact on one runtime. It has no contract if it could not be read."""

    name: str
    short_name: str
    model: ModelFile
    known_spec: IOSpec | None
    declared: Declaration
    anchors: Array | None  # as declared
    training: Training
    family: int  # 0 for the reference's network
    runtime: RuntimeCommand | None  # None: this Python
    defect: Defect | None

    @property
    def detector(self) -> Detector:
        """This and `spec` are for a file that could be read."""
        assert self.model.detector
        return self.model.detector

    @property
    def spec(self) -> IOSpec:
        assert self.known_spec
        return self.known_spec

    @property
    def command(self) -> str | None:
        return self.runtime.command if self.runtime else None

    def word(self, remedy: Remedy) -> str:
        return (self.training.from_pytorch and for_pytorch(remedy)) or self.model.file_format.word(
            remedy
        )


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
    images: dict[str, Path]  # none: use generated scenes
    generated: Generated | None
    targets: tuple[Target, ...]
    config: Config
    truth: GroundTruth | None
    baseline: "Release | None"
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)  # of its network
    unreadable: dict[str, str] = field(default_factory=dict)  # files, and why
    mounts: tuple[tuple[Path, Path], ...] = ()  # as in `Task`
    packed: tuple[str, ...] = ()  # archives that were left so
    # Unrelated models are judged apart: each group is a release, which knows of the others.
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

    def finding(self, check: Check, name: str | None, judgement: Judgement) -> Finding:
        """With its remedy in the words of the toolchain that made the file."""
        name = judgement.about or name
        words = (export.word for export in self.all_exports if export.name == name)
        return judgement.finding(check, name, next(words, worded))

    def class_names(self, *counts: int) -> dict[int, str]:
        """Counting from 0, from the label map that best fits a model with so many classes."""
        maps = [labels.read_for(counts) for labels in self.label_maps.values()]
        fitting = [m for m in maps if max(m.by_class, default=0) + 1 in counts]
        fitting = fitting or [m for m in maps if m.certain and any(map(m.fits, counts))]
        usable = fitting or [m for m in maps if m.certain and not (m.is_list and counts)]
        return min(usable, key=lambda m: (not m.certain, m.is_list)).by_class if usable else {}
