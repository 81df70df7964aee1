"""The result of `ssdgate toolchain`: the outcome of every export path for every model."""

from collections.abc import Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssdgate import __version__
from ssdgate.base.findings import Finding, Outcome, worst
from ssdgate.base.wording import plural
from ssdgate.release.golden import Manifest
from ssdgate.report.model import Report, Verdict, verdict_of
from ssdgate.report.summary import problems
from ssdgate.report.terminal import STYLES, plain, show_problems, show_verdict


class Cell(msgspec.Struct, frozen=True):
    path: str
    model: str
    outcome: Outcome
    findings: tuple[Finding, ...]


class ToolchainReport(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    ssdgate: str = __version__
    verdict: Verdict
    converters: dict[str, str]  # the versions that made the files
    runtimes: tuple[str, ...]  # and those that ran them
    cells: tuple[Cell, ...]
    findings: tuple[Finding, ...]  # those that concern no single path


def tabulate(results: Sequence[tuple[Manifest, Report]]) -> ToolchainReport:
    cells = []
    for manifest, report in results:
        for export in manifest.exports:
            name = f"{manifest.model}/{export.file}"
            own = tuple(finding for finding in report.findings if finding.artifact == name)
            if outcome := worst(finding.outcome for finding in own):
                cells.append(Cell(export.path, manifest.model, outcome, own))
    findings = [finding for _, report in results for finding in report.findings]
    ran = (artifact.runtime for _, report in results for artifact in report.artifacts)
    return ToolchainReport(
        verdict=verdict_of(findings),
        converters={k: v for manifest, _ in results for k, v in manifest.versions.items()},
        runtimes=tuple(sorted({f"{r['package']} {r['version']}" for r in ran if r})),
        cells=tuple(cells),
        findings=tuple(f for f in findings if not any(f in cell.findings for cell in cells)),
    )


def word_for(outcome: Outcome) -> str:
    """Return the word for a cell. A warning passes, since it concerns a deliberate setting."""
    return {Outcome.WARN: "pass", Outcome.WAIVED: "xfail"}.get(outcome, outcome.value)


def show(report: ToolchainReport, console: Console) -> None:
    made_with = ", ".join(f"{name} {version}" for name, version in report.converters.items())
    console.print(plain(f"Exported with {made_with}"))
    console.print(plain(f"Run on {', '.join(report.runtimes) or 'nothing'}"), end="\n\n")
    outcomes = {(cell.path, cell.model): cell.outcome for cell in report.cells}
    models = list(dict.fromkeys(cell.model for cell in report.cells))
    table = Table("path", box=None, pad_edge=False)
    for model in models:
        table.add_column(plain(model))
    for path in sorted({cell.path for cell in report.cells}):
        table.add_row(plain(path), *(_cell(outcomes.get((path, model))) for model in models))
    console.print(table)
    findings = [*report.findings, *(f for cell in report.cells for f in cell.findings)]
    show_problems(problems(f for f in findings if f.outcome is not Outcome.WARN), console)
    known = sum(cell.outcome is Outcome.WAIVED for cell in report.cells)
    tally = f"{plural(len(outcomes), 'export')}, {known} with known defects"
    show_verdict(report.verdict, f": {tally}", console)


def _cell(outcome: Outcome | None) -> Text:
    if outcome is None:
        return Text("-", "dim")
    return Text(word_for(outcome), STYLES[Outcome.PASS if outcome is Outcome.WARN else outcome])
