"""What an evaluation measured of one export."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ssdgate.detection.types import Detections
from ssdgate.evaluation.comparison import Comparison
from ssdgate.heads.detections import Violation
from ssdgate.images.picture import Size
from ssdgate.subjects.prediction import Prediction

Found = Mapping[str, tuple[Size, Detections]]  # by annotated image


@dataclass(frozen=True)
class ViolationCount:
    pictures: int
    first: str  # the name of the first such image
    words: str  # what is wrong on that one


@dataclass(frozen=True)
class Measurements:
    pictures: int = 0
    violations: Mapping[Violation, ViolationCount] = field(default_factory=dict)
    pictures_with_leftovers: int = 0
    scores_out_of_range: bool = False  # ahead of NMS, by more than rounding
    listed: int = 0  # detections, including low scores that were not replayed
    replayed: int = 0
    replayed_wrong: int = 0
    below_threshold: int = 0
    confident: bool = False  # whether any score on any image is confident
    sample: tuple[Prediction, ...] = ()  # on the first images, for diagnosis to start from
    comparison: Comparison | None = None
    found: Found = field(default_factory=dict)
    allowed: Found = field(default_factory=dict)  # the reference's, under this export's settings

    def plus(self, picture: str, prediction: Prediction) -> "Measurements":
        """Return the counts with one more image. `Accumulator` keeps the other fields."""
        final, candidates, replay = prediction.final, prediction.candidates, prediction.replay
        violations, below, out_of_range = dict(self.violations), 0, False
        for violation, words in prediction.violations.items():
            known = violations.get(violation, ViolationCount(0, picture, words))
            violations[violation] = replace(known, pictures=known.pictures + 1)
        if candidates and prediction.violations:
            out_of_range = bool(((candidates.scores < -0.01) | (candidates.scores > 1.01)).any())
        if final and prediction.nms and prediction.detections:
            lowest = prediction.nms.score_threshold - final.step - 1e-3
            below = int((prediction.detections.scores < lowest).sum())
        stale = bool(final and final.has_stale_rows)
        listed = max(replay.total, len(prediction.detections or ())) if replay else 0
        return Measurements(
            pictures=self.pictures + 1,
            violations=violations,
            pictures_with_leftovers=self.pictures_with_leftovers + stale,
            scores_out_of_range=self.scores_out_of_range or out_of_range,
            replayed=self.replayed + (replay.total if replay else 0),
            listed=self.listed + listed,
            replayed_wrong=self.replayed_wrong + (replay.wrong if replay else 0),
            below_threshold=self.below_threshold + below,
        )
