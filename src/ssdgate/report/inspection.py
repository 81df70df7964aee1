"""The result of `ssdgate inspect`. As JSON it is a stored format."""

import msgspec
from rich.console import Console
from rich.text import Text

from ssdgate import __version__
from ssdgate.base.findings import Finding
from ssdgate.report.model import Term, Verdict
from ssdgate.report.summary import problems
from ssdgate.report.terminal import plain, show_code, show_problems, show_verdict

_MAX_PORTS = 24


class Port(msgspec.Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None  # None where it is not fixed, or not stated
    quantization: tuple[float, int] | None = None  # scale, zero point
    role: str | None = None


class Description(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    format: str
    sha256: str
    note: str | None = None  # what a supporting file is
    precision: str | None = None
    contract: dict[str, Term] = {}
    postprocessing: str | None = None
    oldest_runtime: str | None = None
    highest_score: float | None = None  # that the quantization ranges of its logits allow
    snippet: str | None = None
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()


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
        lines = [f"{name:<16}{term.text} ({term.source})" for name, term in file.contract.items()]
        facts = {"postprocessing": file.postprocessing, "oldest runtime": file.oldest_runtime}
        if file.highest_score is not None:
            facts["highest score"] = f"{file.highest_score:.3f} (limited by quantization ranges)"
        lines += [f"{name:<16}{fact}" for name, fact in facts.items() if fact]
        for line in filter(None, (*lines, file.note)):
            console.print(plain(f"  {line}"), soft_wrap=True)
        for line in _table(file):
            console.print(plain(f"  {line}".rstrip()), soft_wrap=True)
        show_code(f"\n{file.snippet}" if file.snippet else "", console)
        console.print()
    if inspection.labels:
        names = ", ".join(f"{n + 1} {name}" for n, name in sorted(inspection.labels.items()))
        console.print(plain(f"Class ids: {names}"))
    show_problems(problems(inspection.findings), console)
    suffix = " (static checks only). `ssdgate check` runs the models."
    show_verdict(inspection.verdict, suffix, console)


def _table(file: Description) -> list[str]:
    rows = []
    for side, ports in (("in", file.inputs), ("out", file.outputs)):
        for position, port in enumerate(ports[:_MAX_PORTS]):
            sides = "?" if port.shape is None else ", ".join(str(n or "?") for n in port.shape)
            params = port.quantization and "scale {:.6g}, zero point {}".format(*port.quantization)
            tensor = f"{side} {position}", port.name, port.dtype, f"[{sides}]"
            rows.append((*tensor, port.role or "", params or ""))
        if len(ports) > _MAX_PORTS:
            rows.append((side, f"and {len(ports) - _MAX_PORTS} more", "", "", "", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]
