"""The report for a person at a terminal: a table, what went wrong, and the verdict."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssdgate.base.findings import Outcome
from ssdgate.base.wording import printable
from ssdgate.report.model import Report
from ssdgate.report.repairs import Repairs
from ssdgate.report.summary import Problem, Summary, terms_in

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
    if summary.models:
        console.print(plain(summary.heading), end="\n\n")
        _show_table(summary, console)
    for note in summary.notes:
        console.print(plain(note, "dim"))
    show_problems(summary.problems, console)
    if isinstance(report, Repairs):
        _show_repairs(report, console)
    tally = summary.tally if summary.models else "nothing was written"
    show_verdict(report.verdict, f": {tally}", console)


def show_problems(problems: Sequence[Problem], console: Console) -> None:
    for problem in problems:
        heading = Text(problem.outcome.upper(), STYLES[problem.outcome])
        console.print(Text.assemble("\n", heading, " ", plain(", ".join(problem.names), "bold")))
        for diagnosis in problem.diagnoses:
            same = diagnosis.outcome is problem.outcome
            milder = "" if same else f"Also {diagnosis.outcome.upper()}: "
            cause = f"[{diagnosis.cause}] " if diagnosis.cause else ""
            _show_indented(plain(f"{milder}{cause}{diagnosis.title}"), console)
            for line in diagnosis.lines:
                _show_indented(plain(line, "cyan" if line in diagnosis.advice else ""), console, 4)
    if terms := terms_in(problems):
        console.print("\nTerms used above:", style="dim")
        for term, meaning in terms.items():
            _show_indented(plain(f"{term}: {meaning}", "dim"), console)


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


def _show_table(summary: Summary, console: Console) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("artifact", overflow="fold")
    for heading in summary.columns:
        table.add_column(heading, no_wrap=True)
    rows = [
        [
            plain(summary.name(m)),
            *(Text(c.text, STYLES[c.outcome] if c.outcome else "dim") for c in summary.cells(m)),
        ]
        for m in summary.models
    ]
    widths = (
        max(len(cell) for cell in column) + 2
        for column in zip(summary.columns, *(row[1:] for row in rows), strict=True)
    )
    for row in rows:
        table.add_row(*row)
    if sum(widths) + _MIN_NAME_WIDTH <= console.width:
        console.print(table)
        return
    for name, *cells in rows:
        console.print(name)
        labelled = (Text.assemble(f"{h} ", c) for h, c in zip(summary.columns, cells, strict=True))
        _show_indented(Text(", ").join(labelled), console)


def _show_indented(paragraph: Text, console: Console, indent: int = 2) -> None:
    for line in paragraph.wrap(console, max(console.width - indent, 1)):
        line.rstrip()
        console.print(Text.assemble(" " * indent, line))
