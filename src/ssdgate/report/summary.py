"""What every form of the report shows: the table of outcomes, the problems and the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ssdgate.base.findings import Cause, Check, Finding, Outcome, worst
from ssdgate.base.paths import common_folder
from ssdgate.base.wording import plural
from ssdgate.report.model import ArtifactEntry, Report
from ssdgate.report.terms import TITLES, meanings

_COLUMNS = {
    "shapes": (Check.LOAD, Check.SHAPES, Check.CONTRACT, Check.TARGET),
    "scores": (Check.SCORES, Check.FUZZ),
    "golden": (Check.GOLDEN,),
    "parity": (
        *(Check.HEADS, Check.CONSTANTS, Check.PARTS, Check.POSTPROCESS, Check.DETECTIONS),
        Check.APPLICATION,
    ),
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
class Diagnosis:
    """Everything that the report says about one cause in one file."""

    outcome: Outcome
    cause: Cause | None
    evidence: str
    cost: str  # in detections
    advice: tuple[str, ...]
    heading: str = ""  # a title of its own, in place of its cause's

    @property
    def title(self) -> str:
        if self.heading:
            return self.heading
        sure = self.outcome in (Outcome.FAIL, Outcome.WARN)
        return TITLES[self.cause] if self.cause and (sure or not self.evidence) else self.evidence

    @property
    def lines(self) -> list[str]:
        """The lines below its title."""
        evidence = self.evidence if self.evidence != self.title else ""
        labelled = (("Evidence", evidence), ("Cost", self.cost))
        return [*(f"{label}: {words}" for label, words in labelled if words), *self.advice]


@dataclass(frozen=True)
class Problem:
    """The diagnoses of one file, or of several files that have the same ones."""

    outcome: Outcome
    names: tuple[str, ...]
    diagnoses: tuple[Diagnosis, ...]  # the worst first


def problems(findings: Iterable[Finding], folder: str = "") -> list[Problem]:
    """Group the findings that did not pass into problems, from the mildest to the worst."""
    by_file: dict[str, dict[object, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for f in (finding for finding in findings if finding.outcome is not Outcome.PASS):
        by_file[_name(f.artifact, f.command, folder)][f.outcome, f.cause or f.message].append(f)
    blocks = defaultdict(list)
    for name, by_cause in by_file.items():
        diagnoses = sorted(map(_diagnosis, by_cause.values()), key=lambda a: -_rank(a.outcome))
        blocks[tuple(diagnoses)].append(name)
    found = (Problem(shared[0].outcome, tuple(names), shared) for shared, names in blocks.items())
    return sorted(found, key=lambda problem: _rank(problem.outcome))


def terms_in(found: Iterable[Problem]) -> dict[str, str]:
    diagnoses = (diagnosis for problem in found for diagnosis in problem.diagnoses)
    return meanings(text for diagnosis in diagnoses for text in (diagnosis.title, *diagnosis.lines))


def _diagnosis(findings: Sequence[Finding]) -> Diagnosis:
    def joined(texts: Iterable[str]) -> str:
        """Leave out a text that another already contains, as several checks report one symptom."""
        distinct = [*dict.fromkeys(filter(None, texts))]
        return " ".join(t for t in distinct if not any(t in o for o in distinct if o != t))

    first = findings[0]
    advice = (f"Waived, {f.waiver}" if f.waiver else f.fix and f"Fix: {f.fix}" for f in findings)
    return Diagnosis(
        first.outcome,
        first.cause,
        joined(f.evidence if first.cause else f.message for f in findings),
        joined(f.cost.description for f in findings if f.cost and first.cause),
        tuple(dict.fromkeys(filter(None, advice))),
        first.title or "",
    )


def _rank(outcome: Outcome) -> int:
    return list(Outcome).index(outcome)


class Summary:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.models = [a for a in report.artifacts if a.role in ("reference", "export")]
        self.folder = common_folder(model.path for model in self.models)
        self._files = len({model.path for model in self.models})
        self._runs = len(self.models)
        self.models += (a for a in report.artifacts if a.role == "application")
        ran = {finding.check for finding in report.findings}
        self.columns = [n for n in _COLUMNS if n in _ALWAYS_SHOWN or ran & {*_COLUMNS[n]}]
        self.problems = problems(report.findings, self.folder)
        self.terms = terms_in(self.problems)

    @property
    def heading(self) -> str:
        images, where = self.report.images, f" in {self.folder[:-1]}" if self.folder[:-1] else ""
        kind = "generated scene" if images.generated else "image"
        runs = f" in {self._runs} runs" if self._runs > self._files else ""
        others = "".join(f" and {model.path}" for model in self.models[self._runs :])
        models = f"{plural(self._files, 'model')}{runs}{where}{others}"
        return f"{models}, on {plural(images.count, kind)}"

    @property
    def notes(self) -> list[str]:
        headings = {"supporting": "Supporting files, not run", "excluded": "Excluded"}
        files = self.report.artifacts
        listed = {role: [self.name(a) for a in files if a.role == role] for role in headings}
        notes = [f"{headings[role]}: {', '.join(names)}" for role, names in listed.items() if names]
        for file in (file for file in files if file.role == "supporting"):
            said = (f for f in self.findings_on(file) if f.check is Check.EVIDENCE)
            notes += (f"{self.name(file)}: {f.message}" for f in said if f.outcome is Outcome.PASS)
        for model in self.models:  # a pass by another measure than the table's mAP must say so
            passed = (f for f in self.findings_on(model) if f.outcome is Outcome.PASS)
            other = (f for f in passed if f.check is Check.ACCURACY and f.measure != "mAP")
            notes += (f"{self.name(model)}: {f.message}" for f in other if f.measure)
        for model in self.models[self._runs :]:  # the application's says what it was compared with
            passed = (f for f in self.findings_on(model) if f.outcome is Outcome.PASS)
            notes += (f"{self.name(model)}: {f.message}" for f in passed)
        return [*notes, *filter(None, map(self._rescoring, self.models))]

    def _rescoring(self, model: ArtifactEntry) -> str | None:
        """Return a note if the mAP was compared with another figure than the table shows."""
        references = (m for m in self.models if (m.role, m.group) == ("reference", model.group))
        shown = next((reference.accuracy for reference in references), None)
        used = model.accuracy and model.accuracy.reference_map
        if not shown or used is None or f"{used:.3f}" == f"{shown.map:.3f}":
            return None
        return (
            f"The mAP of {self.name(model)} is judged against {used:.3f}, which the reference "
            f"reaches with this file's NMS settings. With its own, it reaches {shown.map:.3f}."
        )

    @property
    def tally(self) -> str:
        """The heading, followed by the number of files with each outcome but a pass."""
        outcomes = Counter(worst(f.outcome for f in self.findings_on(m)) for m in self.models)
        parts = [f"{outcomes[key]} {word}" for key, word in _WORDS.items() if outcomes[key]]
        failed = {f.artifact for f in self.report.findings if f.outcome is Outcome.FAIL}
        if beside := failed - {model.path for model in self.models} - {None}:
            parts.append(f"{len(beside)} of the files beside them failed")
        return "; ".join(filter(None, (self.heading, ", ".join(parts))))

    def name(self, artifact: ArtifactEntry) -> str:
        return _name(artifact.path, artifact.command, self.folder)

    def findings_on(self, model: ArtifactEntry) -> list[Finding]:
        ours = (finding for finding in self.report.findings if finding.artifact == model.path)
        return [finding for finding in ours if finding.command in (None, model.command)]

    def cells(self, model: ArtifactEntry) -> list[Cell]:
        findings = self.findings_on(model)
        by_column = {c: [f for f in findings if f.check in _COLUMNS[c]] for c in self.columns}
        return [_cell(model, column, found) for column, found in by_column.items()]


def _cell(model: ArtifactEntry, column: str, findings: Sequence[Finding]) -> Cell:
    outcome = worst(finding.outcome for finding in findings)
    if column == "parity" and outcome in (None, Outcome.PASS):
        if model.role == "reference":
            return Cell(None, "reference")
        if all(finding.check is Check.POSTPROCESS for finding in findings):
            outcome = None  # following its own NMS settings does not show parity
    if column == "latency" and model.latency_ms is not None:
        return Cell(outcome, f"{model.latency_ms:5.1f} ms {outcome or 'measured'}")
    if column == "mAP" and model.accuracy:
        return Cell(outcome, f"{model.accuracy.map:.3f} {outcome or 'measured'}")
    return Cell(outcome, outcome or ("" if model.role == "application" else "not run"))


def _name(path: str | None, command: str | None, folder: str) -> str:
    name = (path or "the release").removeprefix(folder)
    return f"{name} on {command}" if command else name
