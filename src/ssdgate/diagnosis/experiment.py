"""What a diagnosis starts from, and what it ends with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ssdgate.base.findings import Cause, Check, Finding, Outcome
from ssdgate.release.contract import Contract
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner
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
    after_nms: bool = False  # so that the heads are not to blame


def as_findings(
    found: Iterable[Diagnosis], check: Check, name: str, symptom: str = ""
) -> list[Finding]:
    return [
        Finding(check, name, d.outcome, f"{d.evidence} {symptom}".strip(), d.cause, d.fix)
        for d in found
    ]


@dataclass(frozen=True)
class Experiment:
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
        return not self.comparison.agrees

    @property
    def still_disagrees(self) -> bool:
        """Even when fed as diagnosis has found right."""
        if not self.corrected:
            return self.disagrees
        comparison = self.compare(self.sample(self.reference), self.sample(self.own))
        return not (comparison and comparison.agrees)

    def sample(self, runner: Runner, contract: Contract | None = None) -> list[Reading]:
        key = runner, contract or self.corrected.get(runner, runner.contract)
        if key not in self._readings:
            self._readings[key] = [runner.read(picture, key[1]) for picture in self.survey.sample]
        return self._readings[key]

    def forget_reruns(self) -> None:
        self._readings.clear()

    def compare(self, theirs: list[Reading], ours: list[Reading]) -> Comparison | None:
        """None if either side breaks its output contract."""
        comparison, earlier = Comparison(self.comparison.tolerance), None
        for reference, own in zip(theirs, ours, strict=True):
            if reference.violations or own.violations:
                return None
            comparison.add(reference, own, earlier)
            earlier = reference
        return comparison
