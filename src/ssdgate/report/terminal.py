"""The report for a person at a terminal: a table, what went wrong, and the verdict."""

from collections import defaultdict
from collections.abc import Sequence

from rich import filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssdgate.base.findings import Outcome
from ssdgate.base.wording import printable
from ssdgate.report.candidates import CandidateTable
from ssdgate.report.model import Report
from ssdgate.report.repairs import Repairs
from ssdgate.report.summary import Diagnosis, Problem, Summary
from ssdgate.report.terms import explain_in_place

STYLES = {
    Outcome.PASS: "green",
    Outcome.WARN: "yellow",
    Outcome.WAIVED: "yellow",
    Outcome.INCONCLUSIVE: "magenta",
    Outcome.FAIL: "bold red",
}
_MIN_NAME_WIDTH = 16


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def show(report: Report, console: Console) -> None:
    summary = Summary(report)
    if candidates := CandidateTable.of(report):
        _show_candidates(candidates, console)
    elif summary.models:
        _show_table(summary, console)
    for note in summary.notes:
        console.print(plain(note, "dim"))
    show_problems(summary.problems, console)
    if isinstance(report, Repairs):
        _show_repairs(report, console)
    tally = summary.tally if summary.models else "nothing was written"
    show_verdict(report.verdict, f": {printable(tally)}", console)


def show_problems(problems: Sequence[Problem], console: Console) -> None:
    for problem in problems:
        heading = Text(problem.outcome.upper(), STYLES[problem.outcome])
        console.print(Text.assemble("\n", heading, " ", plain(", ".join(problem.names), "bold")))
        explained: set[str] = set()
        for diagnosis in problem.diagnoses:
            same = diagnosis.outcome is problem.outcome
            milder = "" if same else f"Also {diagnosis.outcome.upper()}: "
            cause = f"[{diagnosis.cause}] " if diagnosis.cause else ""
            title = explain_in_place(diagnosis.title, explained)
            _show_indented(plain(f"{milder}{cause}{title}"), console)
            _show_details(diagnosis, explained, console)


def _show_details(diagnosis: Diagnosis, explained: set[str], console: Console) -> None:
    """Print the evidence, the cost and the fix, and where to read more about a serious cause."""
    for line in diagnosis.lines:
        style = "cyan" if line in diagnosis.advice else ""
        _show_indented(plain(explain_in_place(line, explained), style), console, 4)
    if diagnosis.cause and diagnosis.outcome in (Outcome.FAIL, Outcome.INCONCLUSIVE):
        _show_indented(Text(f"More: ssdgate explain {diagnosis.cause}", "dim"), console, 4)


def show_verdict(verdict: str, suffix: str, console: Console) -> None:
    console.print(Text.assemble("\n", (verdict.upper(), STYLES[Outcome(verdict)]), suffix))


def _show_repairs(report: Repairs, console: Console) -> None:
    sections = defaultdict(list)
    for change in report.changes:
        line = f"{change.description} {change.figures}"
        sections["WROTE", change.artifact].append((change.cause, line))
    for left in report.unrepaired:
        sections[report.label_of(left), left.artifact].append((left.cause, left.reason))
    for (word, name), lines in sections.items():
        style = STYLES[Outcome.PASS if word == "WROTE" else Outcome.FAIL]
        console.print(Text.assemble("\n", (word, style), " ", plain(name, "bold")))
        for cause, line in lines:
            _show_indented(plain(f"[{cause}] {line}" if cause else line), console)
    for name, snippet in report.snippets.items():
        console.print(Text.assemble("\n", plain(f"Use {name} like this:", "bold"), "\n"))
        show_code(snippet, console)


def show_code(code: str, console: Console) -> None:
    """Print code without indenting or wrapping it, so that it can be pasted."""
    for line in code.splitlines():
        console.print(plain(line, "cyan"), soft_wrap=True)


def _show_candidates(candidates: CandidateTable, console: Console) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in candidates.columns:
        justify_right = heading in ("size", "latency")
        table.add_column(heading, overflow="fold", justify="right" if justify_right else "left")
    for candidate in candidates.listed:
        *cells, verdict = candidates.cells(candidate)
        table.add_row(*cells, Text(verdict, STYLES[Outcome(candidate.verdict)]))
    console.print(table)
    console.print(plain(" ".join([f"{candidates.heading}.", *candidates.notes]), "dim"))


def _show_table(summary: Summary, console: Console) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("artifact", overflow="fold")
    columns = ["size", *summary.columns]
    for heading in columns:
        table.add_column(heading, no_wrap=True, justify="right" if heading == "size" else "left")
    rows = [
        [
            plain(summary.name(m)),
            Text(filesize.decimal(m.size_bytes) if m.size_bytes else ""),
            *(Text(c.text, STYLES[c.outcome] if c.outcome else "dim") for c in summary.cells(m)),
        ]
        for m in summary.models
    ]
    widths = (
        max(len(cell) for cell in column) + 2
        for column in zip(columns, *(row[1:] for row in rows), strict=True)
    )
    for row in rows:
        table.add_row(*row)
    if sum(widths) + _MIN_NAME_WIDTH <= console.width:
        console.print(table)
        return
    for name, *cells in rows:
        console.print(name)
        labelled = (Text.assemble(f"{h} ", c) for h, c in zip(columns, cells, strict=True) if c)
        _show_indented(Text(", ").join(labelled), console)


def _show_indented(paragraph: Text, console: Console, indent: int = 2) -> None:
    for line in paragraph.wrap(console, max(console.width - indent, 1)):
        line.rstrip()
        console.print(Text.assemble(" " * indent, line))
