"""What every form of the report shows: the table of outcomes, the problems and the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ssdgate.base.findings import Check, Finding, Outcome, worst
from ssdgate.base.paths import common_folder
from ssdgate.report.model import ArtifactEntry, Report

_COLUMNS = {
    "shapes": (Check.LOAD, Check.SHAPES, Check.CONTRACT, Check.TARGET),
    "scores": (Check.SCORES, Check.FUZZ),
    "golden": (Check.GOLDEN,),
    "parity": (Check.HEADS, Check.CONSTANTS, Check.PARTS, Check.POSTPROCESS, Check.DETECTIONS),
    "twin": (Check.TWIN,),
    "source": (Check.SOURCE,),
    "baseline": (Check.BASELINE,),
    "mAP": (Check.ACCURACY,),
    "latency": (Check.LATENCY,),
}
_ALWAYS_SHOWN = ("shapes", "scores", "parity", "latency")
_WORDS = {
    Outcome.FAIL: "failed",
    Outcome.INCONCLUSIVE: "inconclusive",
    Outcome.WAIVED: "with waivers",
    Outcome.WARN: "with warnings",
}


@dataclass(frozen=True)
class Cell:
    outcome: Outcome | None
    text: str


@dataclass(frozen=True)
class Problem:
    """One cause in one artifact, or in several of which the very same is said."""

    outcome: Outcome
    names: tuple[str, ...]
    said: tuple[tuple[str | None, str], ...]  # cause and message
    fixes: tuple[str, ...]


def problems(findings: Iterable[Finding], folder: str = "") -> list[Problem]:
    """From the mildest to the worst."""
    by_cause = defaultdict(list)
    for f in (finding for finding in findings if finding.outcome is not Outcome.PASS):
        advice = f"Waived, {f.waiver}" if f.waiver else f.fix and f"Fix: {f.fix}"
        by_cause[f.outcome, _name(f.artifact, f.command, folder), f.cause].append(
            (f.cause, f.message, advice)
        )
    blocks = defaultdict(list)
    for (outcome, name, _), said in by_cause.items():
        blocks[outcome, tuple(dict.fromkeys(said))].append(name)
    found = (
        Problem(
            outcome,
            tuple(names),
            tuple((cause, message) for cause, message, _ in said),
            tuple(dict.fromkeys(advice for *_, advice in said if advice)),
        )
        for (outcome, said), names in blocks.items()
    )
    return sorted(found, key=lambda problem: list(Outcome).index(problem.outcome))


class Summary:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.models = [a for a in report.artifacts if a.role in ("reference", "export")]
        self.folder = common_folder(model.path for model in self.models)
        ran = {finding.check for finding in report.findings}
        self.columns = [
            n for n, checks in _COLUMNS.items() if n in _ALWAYS_SHOWN or ran & {*checks}
        ]
        self.problems = problems(report.findings, self.folder)

    @property
    def heading(self) -> str:
        images, where = self.report.images, f" in {self.folder[:-1]}" if self.folder[:-1] else ""
        kind = "generated scenes" if images.generated else "images"
        return f"{self._count}{where}, on {images.count} {kind}"

    @property
    def notes(self) -> list[str]:
        headings = {"supporting": "Supporting files, not run", "excluded": "Excluded"}
        listed = {
            role: [self.name(a) for a in self.report.artifacts if a.role == role]
            for role in headings
        }
        return [f"{headings[role]}: {', '.join(names)}" for role, names in listed.items() if names]

    @property
    def tally(self) -> str:
        outcomes = Counter(worst(f.outcome for f in self.findings_on(m)) for m in self.models)
        parts = [
            f"{outcomes[outcome]} {word}" for outcome, word in _WORDS.items() if outcomes[outcome]
        ]
        failed = {f.artifact for f in self.report.findings if f.outcome is Outcome.FAIL}
        if beside := failed - {model.path for model in self.models} - {None}:
            parts.append(f"{len(beside)} of the files beside them failed")
        return ", ".join([self._count, *parts])

    def name(self, artifact: ArtifactEntry) -> str:
        return _name(artifact.path, artifact.command, self.folder)

    def findings_on(self, model: ArtifactEntry) -> list[Finding]:
        ours = (finding for finding in self.report.findings if finding.artifact == model.path)
        return [finding for finding in ours if finding.command in (None, model.command)]

    def cells(self, model: ArtifactEntry) -> list[Cell]:
        findings = self.findings_on(model)
        return [
            _cell(
                model,
                column,
                [finding for finding in findings if finding.check in _COLUMNS[column]],
            )
            for column in self.columns
        ]

    @property
    def _count(self) -> str:
        files = len({model.path for model in self.models})
        runs = f" in {len(self.models)} runs" if len(self.models) > files else ""
        return f"{files} model{'' if files == 1 else 's'}{runs}"


def _cell(model: ArtifactEntry, column: str, findings: Sequence[Finding]) -> Cell:
    outcome = worst(finding.outcome for finding in findings)
    if column == "parity" and outcome in (None, Outcome.PASS):
        if model.role == "reference":
            return Cell(None, "reference")
        if all(finding.check is Check.POSTPROCESS for finding in findings):
            outcome = None  # following its own settings is not yet parity
    if column == "latency" and model.latency_ms is not None:
        return Cell(outcome, f"{model.latency_ms:5.1f} ms {outcome or 'measured'}")
    if column == "mAP" and model.accuracy:
        return Cell(outcome, f"{model.accuracy.map:.3f} {outcome}")
    return Cell(outcome, outcome or "not run")


def _name(path: str | None, command: str | None, folder: str) -> str:
    name = (path or "the release").removeprefix(folder)
    return f"{name} on {command}" if command else name
