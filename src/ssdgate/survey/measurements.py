"""All that a survey learns about one target."""

from dataclasses import dataclass, field

from ssdgate.base.findings import ArtifactError
from ssdgate.detection.types import Detections
from ssdgate.images.picture import Pixels, Size
from ssdgate.release.release import Export
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p90_ms: float
    load_ms: float  # to its first result


@dataclass(frozen=True)
class Accuracy:
    map: float
    per_class: dict[int, float]
    images: int
    objects: int


@dataclass(eq=False)
class Observed:
    export: Export
    runner: Runner | None = None
    problem: ArtifactError | None = None  # what stopped it
    comparison: Comparison | None = None
    pictures: int = 0
    violations: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the first few pictures
    violating_pictures: int = 0
    pictures_with_leftovers: int = 0
    scores_out_of_range: bool = False  # ahead of NMS
    replayed: int = 0
    replayed_wrong: int = 0
    below_threshold: int = 0
    previous: "Observed | None" = None  # its counterpart in the baseline
    # On each annotated image: its detections, and the reference's under its settings.
    found: dict[str, tuple[Size, Detections]] = field(default_factory=dict)
    allowed: dict[str, tuple[Size, Detections]] = field(default_factory=dict)
    # What the checks measure, for the report.
    latency: Latency | None = None
    accuracy: Accuracy | None = None
    drawn: Pixels | None = None  # the image that fuzzing ended on

    @property
    def sound(self) -> bool:
        """It runs and keeps its output contract, so it can be compared."""
        return self.problem is None and not self.violations

    def note(self, picture: str, reading: Reading) -> None:
        self.pictures += 1
        if reading.violations:
            self.violating_pictures += 1
            if (
                reading.heads
                and ((reading.heads.scores < -0.01) | (reading.heads.scores > 1.01)).any()
            ):
                self.scores_out_of_range = True
            if len(self.violations) < 3:
                self.violations[picture] = reading.violations
        if reading.listed and reading.listed.leftovers:
            self.pictures_with_leftovers += 1
        if reading.listed and reading.nms and reading.detections:
            lowest = reading.nms.score_threshold - reading.listed.step - 1e-3
            self.below_threshold += int((reading.detections.scores < lowest).sum())
        if reading.replay:
            self.replayed += reading.replay.total
            self.replayed_wrong += reading.replay.wrong
