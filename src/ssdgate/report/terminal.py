"""The report for a person at a terminal: a table, what went wrong, and the verdict."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssdgate.findings import Check, Finding, Outcome, worst
from ssdgate.report.model import ArtifactEntry, Report
from ssdgate.walk import shared_folder

STYLES = {
    Outcome.PASS: "green",
    Outcome.WARN: "yellow",
    Outcome.WAIVED: "yellow",
    Outcome.INCONCLUSIVE: "magenta",
    Outcome.FAIL: "bold red",
}
_COLUMNS = {
    "shapes": (Check.LOAD, Check.SHAPES, Check.CONTRACT, Check.TARGET),
    "scores": (Check.SCORES, Check.FUZZ),
    "golden": (Check.GOLDEN,),
    "parity": (Check.HEADS, Check.POSTPROCESS, Check.DETECTIONS),
}


def plain(words: str, style: str = "") -> Text:
    """Users' text, with no markup and no control character left to act on the terminal."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in words), style)


def show(report: Report, console: Console) -> None:
    models = [artifact for artifact in report.artifacts if artifact.role in ("reference", "export")]
    folder = shared_folder(model.path for model in models).removesuffix("/")
    images = f"{report.images.count} {'generated scenes' if report.images.generated else 'images'}"
    where = f" in {folder}" if folder else ""
    console.print(plain(f"{_count(models)}{where}, on {images}"), end="\n\n")
    console.print(_table(report, models, folder))
    for role, heading in (("supporting", "Supporting files, not run"), ("excluded", "Excluded")):
        if names := [_name(a.path, None, folder) for a in report.artifacts if a.role == role]:
            console.print(plain(f"{heading}: {', '.join(names)}", "dim"))
    for outcome in (Outcome.WARN, Outcome.INCONCLUSIVE, Outcome.FAIL):
        show_findings([f for f in report.findings if f.outcome is outcome], folder, console)
    console.print()
    console.print(_verdict(report, models))


def _name(path: str | None, command: str | None, folder: str) -> str:
    name = (path or "the release").removeprefix(f"{folder}/" if folder else "")
    return f"{name} on {command}" if command else name


def _findings_on(model: ArtifactEntry, report: Report) -> list[Finding]:
    ours = (finding for finding in report.findings if finding.artifact == model.path)
    return [finding for finding in ours if finding.command in (None, model.command)]


def _table(report: Report, models: Sequence[ArtifactEntry], folder: str) -> Table:
    columns = dict(_COLUMNS)
    if not any(finding.check is Check.GOLDEN for finding in report.findings):
        del columns["golden"]
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("artifact", overflow="fold")
    for heading in (*columns, "latency"):
        table.add_column(heading, no_wrap=True)
    for model in models:
        own = _findings_on(model, report)
        cells = [_cell(model, own, checks) for checks in columns.values()]
        table.add_row(plain(_name(model.path, model.command, folder)), *cells, _latency(model, own))
    return table


def _cell(model: ArtifactEntry, findings: Sequence[Finding], checks: Sequence[Check]) -> Text:
    relevant = [finding for finding in findings if finding.check in checks]
    outcome = worst(finding.outcome for finding in relevant)
    if Check.HEADS in checks and outcome in (None, Outcome.PASS):
        if model.role == "reference":
            return Text("reference", "dim")
        if all(finding.check is Check.POSTPROCESS for finding in relevant):
            outcome = None  # following its own settings is not yet parity
    return Text(outcome, STYLES[outcome]) if outcome else Text("not run", "dim")


def _latency(model: ArtifactEntry, findings: Sequence[Finding]) -> Text:
    outcome = worst(finding.outcome for finding in findings if finding.check is Check.LATENCY)
    if model.latency_ms is None:
        return Text("not run", "dim")
    judged = (outcome.value, STYLES[outcome]) if outcome else ("measured", "dim")
    return Text.assemble(f"{model.latency_ms:5.1f} ms ", judged)


def show_findings(findings: Sequence[Finding], folder: str, console: Console) -> None:
    """One block for each artifact; artifacts with the very same findings share it."""
    by_artifact = defaultdict(list)
    for finding in findings:
        by_artifact[_name(finding.artifact, finding.command, folder)].append(
            (finding.cause, finding.message, finding.fix)
        )
    blocks = defaultdict(list)
    for artifact, said in by_artifact.items():
        blocks[tuple(dict.fromkeys(said))].append(artifact)
    for block, names in blocks.items():
        outcome = findings[0].outcome
        heading = Text(outcome.upper(), STYLES[outcome])
        console.print(Text.assemble("\n", heading, " ", plain(", ".join(names), "bold")))
        lines = [plain(f"[{cause}] {text}" if cause else text) for cause, text, _ in block]
        fixes = dict.fromkeys(fix for *_, fix in block if fix)
        for paragraph in (*lines, *(plain(f"Fix: {fix}", "cyan") for fix in fixes)):
            for line in paragraph.wrap(console, console.width - 2):
                line.rstrip()
                console.print(Text.assemble("  ", line))


def _verdict(report: Report, models: Sequence[ArtifactEntry]) -> Text:
    outcomes = Counter(
        worst(finding.outcome for finding in _findings_on(model, report)) for model in models
    )
    words = {
        Outcome.FAIL: "failed",
        Outcome.INCONCLUSIVE: "inconclusive",
        Outcome.WARN: "with warnings",
    }
    parts = [f"{outcomes[outcome]} {word}" for outcome, word in words.items() if outcomes[outcome]]
    paths = {model.path for model in models}
    failed = {f.artifact for f in report.findings if f.outcome is Outcome.FAIL} - paths - {None}
    parts += [f"{len(failed)} of the files beside them failed"] if failed else []
    summary = ", ".join([_count(models), *parts])
    return Text.assemble((report.verdict.upper(), STYLES[Outcome(report.verdict)]), f": {summary}")


def _count(models: Sequence[ArtifactEntry]) -> str:
    files = len({model.path for model in models})
    runs = f" in {len(models)} runs" if len(models) > files else ""
    return f"{files} model{'' if files == 1 else 's'}{runs}"
