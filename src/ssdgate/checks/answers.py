"""What a rule answers: its findings, or why it did not run; and what it measured on the way."""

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
    """The one that fuzzing ended on."""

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
    """It does not apply, or it waits on a problem which another rule reports."""

    reason: str
    measured: tuple[Measured, ...] = ()


Answer = Findings | NotRun


def all_of(*answers: Answer) -> Answer:
    measured = tuple(item for answer in answers for item in answer.measured)
    findings = [f for answer in answers if not isinstance(answer, NotRun) for f in answer]
    if findings:
        return Findings(dict.fromkeys(findings), measured)
    return NotRun(next(a.reason for a in answers if isinstance(a, NotRun)), measured)
