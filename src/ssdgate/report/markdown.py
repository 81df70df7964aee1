"""The report as the summary of a CI job."""

import re

from ssdgate.base.wording import printable
from ssdgate.report.model import Report
from ssdgate.report.summary import Summary


def as_markdown(report: Report) -> str:
    summary = Summary(report)
    lines = [f"## ssdgate: {report.verdict.upper()}", "", f"{_escape(summary.heading)}.", ""]
    for problem in reversed(summary.problems):
        lines += [f"### {problem.outcome.upper()}: {_escape(', '.join(problem.names))}", ""]
        for diagnosis in problem.diagnoses:
            milder = (
                "" if diagnosis.outcome is problem.outcome else f"{diagnosis.outcome.upper()}: "
            )
            cause = f"`{diagnosis.cause}` " if diagnosis.cause else ""
            lines.append(f"- {milder}{cause}{_escape(diagnosis.title)}")
            lines += (f"  - {_escape(line)}" for line in diagnosis.lines)
        lines += [""]
    rows = [["artifact", *summary.columns], ["---"] * (1 + len(summary.columns))]
    for model in summary.models:
        rows.append([_escape(summary.name(model)), *(cell.text for cell in summary.cells(model))])
    lines += [f"| {' | '.join(row)} |" for row in rows]
    notes = [*summary.notes, *(f"{term}: {meaning}" for term, meaning in summary.terms.items())]
    return "\n".join([*lines, *(f"\n{_escape(note)}" for note in notes), ""])


def _escape(words: str) -> str:
    """Escape text with HTML entities, which no renderer treats as markup, a link or a mention."""
    markup = r"[\\`*_\[\]<>&|~#@$!]|:(?=\S)|(?<=www)\."
    return re.sub(markup, lambda found: f"&#{ord(found[0])};", printable(words))
