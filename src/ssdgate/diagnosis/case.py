"""What a diagnosis starts from, and what it ends with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ssdgate.findings import Cause, Outcome
from ssdgate.release.contract import Contract
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.runner import Reading, Runner
from ssdgate.survey.survey import Survey

T = TypeVar("T")


def simplest_repair(errors: Mapping[T, float]) -> T:
    """The first repair that does about as well as the best. List the smaller repairs first.

    A second change must earn its place, or one mistake would get two causes.
    """
    least = min(errors.values())
    return next(repair for repair, error in errors.items() if error <= 1.5 * least + 1e-4)


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause | None
    evidence: str
    fix: str
    outcome: Outcome = Outcome.FAIL
    in_reference: bool = False


@dataclass(frozen=True)
class Pair:
    """An export and its reference, both sound, as the survey compared them."""

    survey: Survey
    comparison: Comparison
    own: Runner
    reference: Runner
    reference_name: str
    # A feed that proved right, so that a second mistake shows by itself.
    corrected: dict[Runner, Contract] = field(default_factory=dict, compare=False)
    _readings: dict[tuple[Runner, Contract], list[Reading]] = field(
        default_factory=dict, compare=False
    )

    @property
    def disagrees(self) -> bool:
        comparison = self.comparison
        if comparison.anchors_correspond:
            return not (comparison.scores_agree and comparison.boxes_agree)
        return not comparison.detections_within_limits or comparison.other_network

    @property
    def still_disagrees(self) -> bool:
        """Even when fed as diagnosis has found right."""
        if not self.corrected:
            return self.disagrees
        comparison = self.compare(self.sample(self.reference), self.sample(self.own))
        return not (comparison and comparison.scores_agree and comparison.boxes_agree)

    def sample(self, runner: Runner, contract: Contract | None = None) -> list[Reading]:
        key = runner, contract or self.corrected.get(runner, runner.contract)
        if key not in self._readings:
            self._readings[key] = [runner.read(picture, key[1]) for picture in self.survey.sample]
        return self._readings[key]

    def compare(self, theirs: list[Reading], ours: list[Reading]) -> Comparison | None:
        """None if either side breaks its output contract."""
        comparison, earlier = Comparison(self.comparison.tolerance), None
        for reference, own in zip(theirs, ours, strict=True):
            if reference.violations or own.violations:
                return None
            comparison.add(reference, own, earlier)
            earlier = reference
        return comparison
