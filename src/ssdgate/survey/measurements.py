"""What a survey measured of one export."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ssdgate.detection.types import Detections
from ssdgate.images.picture import Size
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.outputs import Breach
from ssdgate.survey.reading import Reading

Found = Mapping[str, tuple[Size, Detections]]  # by annotated image


@dataclass(frozen=True)
class Breached:
    pictures: int
    first: str  # the picture
    words: str  # what is wrong on that one


@dataclass(frozen=True)
class Measurements:
    pictures: int = 0
    breaches: Mapping[Breach, Breached] = field(default_factory=dict)
    pictures_with_leftovers: int = 0
    scores_out_of_range: bool = False  # ahead of NMS, by more than rounding
    listed: int = 0  # detections, with the faint ones that were not replayed
    replayed: int = 0
    replayed_wrong: int = 0
    below_threshold: int = 0
    confident: bool = False  # of anything, on any picture
    sample: tuple[Reading, ...] = ()  # of the survey's sample, for diagnosis to start from
    comparison: Comparison | None = None
    found: Found = field(default_factory=dict)
    allowed: Found = field(default_factory=dict)  # the reference's, under this export's settings

    def plus(self, picture: str, reading: Reading) -> "Measurements":
        """Its counts alone. `Pool` keeps the rest."""
        listed, heads, replay = reading.listed, reading.heads, reading.replay
        breaches, below, wild = dict(self.breaches), 0, False
        for breach, words in reading.violations.items():
            known = breaches.get(breach, Breached(0, picture, words))
            breaches[breach] = replace(known, pictures=known.pictures + 1)
        if heads and reading.violations:
            wild = bool(((heads.scores < -0.01) | (heads.scores > 1.01)).any())
        if listed and reading.nms and reading.detections:
            lowest = reading.nms.score_threshold - listed.step - 1e-3
            below = int((reading.detections.scores < lowest).sum())
        return Measurements(
            pictures=self.pictures + 1,
            breaches=breaches,
            pictures_with_leftovers=self.pictures_with_leftovers
            + bool(listed and listed.leftovers),
            scores_out_of_range=self.scores_out_of_range or wild,
            replayed=self.replayed + (replay.total if replay else 0),
            listed=self.listed
            + (max(replay.total, len(reading.detections or ())) if replay else 0),
            replayed_wrong=self.replayed_wrong + (replay.wrong if replay else 0),
            below_threshold=self.below_threshold + below,
        )
