"""Rewrite the tables of compatibility.md from the JSON files that the tox matrix leaves."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from ssdgate.base.bundle import KNOWN_DEFECTS
from ssdgate.base.findings import worst
from ssdgate.release.defects import read_defects
from ssdgate.report.toolchain import ToolchainReport, word_for

PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"
MARK = "<!-- All below is written by `tox -e compatibility`. -->\n"
RUNS = ("old", "middle", "new", "new-py313", "device", "new-on-old", "old-on-new")


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def path_rows(reports: Mapping[str, ToolchainReport]) -> Iterator[list[str]]:
    cells = [cell for report in reports.values() for cell in report.cells]
    for path in sorted({cell.path for cell in cells}):
        models = ", ".join(sorted({cell.model for cell in cells if cell.path == path}))
        outcomes = (worst(c.outcome for c in r.cells if c.path == path) for r in reports.values())
        yield [f"`{path}`", models, *(word_for(found) if found else "-" for found in outcomes)]


def listed(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items() if name != "ssdgate")


def main(folder: Path) -> None:
    files = {run: folder / f"{run}.json" for run in RUNS}
    if missing := [run for run, file in files.items() if not file.exists()]:
        sys.exit(f"There is no result for {', '.join(missing)}. Run tox first.")
    decode = msgspec.json.Decoder(ToolchainReport).decode
    reports = {run: decode(file.read_bytes()) for run, file in files.items()}
    versions = ([run, listed(r.converters), ", ".join(r.runtimes)] for run, r in reports.items())
    defects = (
        [f"`{defect.path}`", listed(defect.versions), defect.cause, defect.workaround]
        for defect in read_defects(KNOWN_DEFECTS)
    )
    sections = {
        "Runs": table(["Run", "Exported with", "Run on"], versions),
        "Paths": table(["Path", "Models", *reports], path_rows(reports)),
        "Known defects": table(["Path", "Exported with", "Cause", "Workaround"], defects),
    }
    kept = PAGE.read_text().partition(MARK)[0]
    PAGE.write_text(kept + MARK + "".join(f"\n## {k}\n\n{text}" for k, text in sections.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
