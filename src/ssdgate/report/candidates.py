"""The table and the plot of the candidates that `export --best` compared."""

from dataclasses import dataclass

from rich import filesize

from ssdgate.base.wording import plural
from ssdgate.report.repairs import Candidate, Criteria, Repairs

_LEAST_MAP_SPAN = 0.02


@dataclass(frozen=True)
class Dot:
    """A candidate in the plot. Both coordinates run from 0 to 100, and y runs downwards."""

    number: int  # its row in the table, from 1
    x: float
    y: float
    candidate: Candidate


@dataclass(frozen=True)
class Plot:
    dots: list[Dot]
    levels: dict[str, tuple[float, float]]  # the mAP and the y of each horizontal line
    sizes: dict[str, float]  # the x of each label on the size axis
    maps: dict[str, float]  # the y of each label on the mAP axis


class CandidateTable:
    columns = ("kind", "size", "latency", "mAP", "verdict")

    def __init__(self, candidates: tuple[Candidate, ...], comparison: Criteria) -> None:
        self.listed, self._comparison = candidates, comparison

    @classmethod
    def of(cls, report: object) -> "CandidateTable | None":
        if isinstance(report, Repairs) and report.comparison:
            return cls(report.candidates, report.comparison)
        return None

    @property
    def heading(self) -> str:
        images = self._comparison.images
        count = plural(images.count, "generated scene" if images.generated else "image")
        return f"{plural(len(self.listed), 'candidate')}, by {self._comparison.best}, on {count}"

    @property
    def notes(self) -> list[str]:
        levels, notes = self._levels(), []
        if "source" in levels:
            least = f", so the budget allows {levels['budget']:.3f}" if "budget" in levels else ""
            notes.append(f"The source's mAP is {levels['source']:.3f}{least}.")
            if not self._comparison.annotated:
                notes.append("With no annotations, its confident detections are the labels.")
        return notes

    def cells(self, candidate: Candidate) -> tuple[str, ...]:
        in_float = f", {candidate.float_share:.0%} in float" if candidate.float_share else ""
        least, measured = self._levels().get("budget"), candidate.map
        missed = least is not None and measured is not None and measured < least
        verdict = "over budget" if missed and candidate.verdict == "fail" else candidate.verdict
        return (
            candidate.kind + in_float,
            filesize.decimal(candidate.bytes),
            "" if candidate.latency_ms is None else f"{candidate.latency_ms:.1f} ms",
            "not measured" if measured is None else f"{measured:.3f}",
            verdict + ", chosen" * candidate.chosen,
        )

    @property
    def plot(self) -> Plot | None:
        """The plot of mAP against size, unless no mAP was measured."""
        scored = [(n, c, c.map) for n, c in enumerate(self.listed, 1) if c.map is not None]
        if not scored:
            return None
        levels = self._levels()
        maps = [*levels.values(), *(measured for *_, measured in scored)]
        top, largest = max(maps), max(candidate.bytes for _, candidate, _ in scored)
        span = max(top - min(maps), _LEAST_MAP_SPAN)

        def y(value: float) -> float:
            return round(10 + 80 * (top - value) / span, 1)

        def x(size: float) -> float:
            return round(90 * size / largest, 1)

        return Plot(
            [Dot(n, x(candidate.bytes), y(value), candidate) for n, candidate, value in scored],
            {name: (value, y(value)) for name, value in levels.items()},
            {filesize.decimal(size): x(size) for size in (0, largest // 2, largest)},
            {f"{value:.3f}": y(value) for value in (top, top - span / 2, top - span)},
        )

    def _levels(self) -> dict[str, float]:
        source, budget = self._comparison.source_map, self._comparison.max_map_drop
        if source is None:
            return {}
        least = {} if budget is None else {"budget": max(source - budget / 100, 0)}
        return {"source": source, **least}
