"""The result of a rule: its findings or why it did not run, and any measurements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ssdgate.base.findings import Finding
from ssdgate.images.picture import Pixels


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p90_ms: float
    load_ms: float  # to its first result


@dataclass(frozen=True)
class MeanAP:
    map: float
    per_class: Mapping[int, float]
    images: int
    objects: int
    reference_map: float | None = None  # the reference's, under this file's NMS settings


@dataclass(frozen=True)
class DrawnImage:
    """The smallest image on which fuzzing found a failure."""

    pixels: Pixels


@dataclass(frozen=True)
class LayerErrors:
    by_layer: Mapping[str, float]


Measured = Latency | MeanAP | DrawnImage | LayerErrors


class Findings(list[Finding]):
    def __init__(self, findings: Iterable[Finding], measured: Iterable[Measured] = ()) -> None:
        super().__init__(findings)
        self.measured = tuple(measured)


@dataclass(frozen=True)
class NotRun:
    """A rule that does not apply, or is blocked by a problem that another rule reports."""

    reason: str
    measured: tuple[Measured, ...] = ()


Answer = Findings | NotRun


def all_of(*answers: Answer) -> Answer:
    measured = tuple(item for answer in answers for item in answer.measured)
    findings = [f for answer in answers if not isinstance(answer, NotRun) for f in answer]
    if findings:
        return Findings(dict.fromkeys(findings), measured)
    return NotRun(next(a.reason for a in answers if isinstance(a, NotRun)), measured)
