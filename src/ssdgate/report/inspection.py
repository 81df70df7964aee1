"""The result of `ssdgate inspect`. As JSON it is a stored format."""

import msgspec
from rich.console import Console
from rich.text import Text

from ssdgate import __version__
from ssdgate.base.findings import Finding
from ssdgate.report.model import Term, Verdict
from ssdgate.report.summary import problems
from ssdgate.report.terminal import plain, show_problems, show_verdict


class Description(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    format: str
    sha256: str
    note: str | None = None  # what a supporting file is
    precision: str | None = None
    contract: dict[str, Term] = {}
    postprocessing: str | None = None
    oldest_runtime: str | None = None
    snippet: str | None = None


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    ssdgate: str = __version__
    verdict: Verdict
    artifacts: tuple[Description, ...]
    findings: tuple[Finding, ...]
    labels: dict[int, str] = {}  # by class, from 0


def show(inspection: Inspection, console: Console) -> None:
    for file in inspection.artifacts:
        kind = ", ".join(filter(None, (file.format.replace("_", " "), file.precision)))
        console.print(Text.assemble(plain(file.path, "bold"), f": {kind}"), soft_wrap=True)
        lines = [f"{name:<16}{term.value} ({term.source})" for name, term in file.contract.items()]
        facts = {"postprocessing": file.postprocessing, "oldest runtime": file.oldest_runtime}
        lines += [f"{name:<16}{fact}" for name, fact in facts.items() if fact]
        for line in filter(None, (*lines, file.note)):
            console.print(plain(f"  {line}"), soft_wrap=True)
        # Flush left and never wrapped, so that it can be pasted.
        for line in f"\n{file.snippet}".splitlines() if file.snippet else ():
            console.print(plain(line, "cyan"), soft_wrap=True)
        console.print()
    if inspection.labels:
        names = ", ".join(f"{n + 1} {name}" for n, name in sorted(inspection.labels.items()))
        console.print(plain(f"Ids: {names}"))
    show_problems(problems(inspection.findings), console)
    show_verdict(inspection.verdict, "read, not run. `ssdgate check` runs them.", console)
