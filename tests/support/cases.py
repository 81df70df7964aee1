"""The rows of the corpora's CASES.tsv, where possible on files whose names say nothing."""

import argparse
import contextlib
import csv
import io
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import tomlkit

from ssdgate.base.errors import UsageError
from ssdgate.gate.options import CHECK_OPTIONS, add_options, request_from
from ssdgate.release.opening import open_release
from ssdgate.report.model import exit_code
from support.repairing import exporting, fixing, run_all
from support.running import causes, check_all, findings, inspected

_RENAMED = ("retrained", "tf2", "pytorch", "subtle", "upstream", "published")
# In these, several files refer to each other by name.
TABLES = (*_RENAMED, "repairs", "hosts", "strangers", "yolo")


@dataclass
class Row:
    name: str
    command: str
    paths: list[Path]
    options: list[str]
    base: Path
    exits: set[int]
    causes: set[str]
    out: Path

    def _parsed(self):
        add = (parser := argparse.ArgumentParser()).add_argument
        add_options(add, "target", *CHECK_OPTIONS)
        add("--to", action="append")
        add("--out")
        return parser.parse_args([*self.options, "--fuzz=0"])

    def request(self):
        options = self._parsed()
        request = request_from(options, self.paths, self.base)
        return replace(request, targets=tuple(options.target))

    def job(self):
        if self.command == "fix":
            return fixing(self.request(), self.out)
        return exporting(self.request(), self.out, *self._parsed().to)

    def is_right(self, code, named):
        if code == 1 and not self.causes:
            return code in self.exits
        explained = named <= self.causes if code == 1 else not self.causes or named & self.causes
        return code in self.exits and bool(explained)

    def unexpected_warnings(self, report, true_warnings=()):
        """Return the warnings about a healthy release that neither the row nor the caller names."""
        warnings = findings(report, "warn") if report and 1 not in self.exits else []
        return [
            finding
            for finding in warnings
            if finding.cause not in {*self.causes, *true_warnings}
            and not any(words in finding.message for words in true_warnings)
        ]


def rows(corpus, table, scratch):
    with (corpus / table / "CASES.tsv").open() as lines:
        listed = [*csv.reader(lines, delimiter="\t")][1:]
    for number, (case, arguments, exits, named, *_) in enumerate(listed):
        command, *words = shlex.split(arguments)
        count = next((n for n, word in enumerate(words) if word.startswith("--")), len(words))
        base, folder, moved = corpus / table, scratch / table / str(number), {}
        given = {
            word: _renamed(base / word, folder / str(n), moved)
            if table in _RENAMED
            else base / word
            for n, word in enumerate(words[:count])
        }
        for word in (word for word in words[count:] if word.endswith(".toml") and moved):
            given[word] = _following(base / word, folder / "config.toml", moved)
        yield Row(
            f"{table}: {case}",
            command,
            [given[word] for word in words[:count]],
            [str(given.get(word, word)) for word in words[count:]],
            base,
            {*map(int, exits.split("|"))},
            {*named.split("|")} - {""},
            folder / "out",
        )


def run_rows(listed, scratch):
    """Return each row's exit code, the causes that it names, and its report if it came to one."""
    results = check_rows([row for row in listed if row.command == "check"])
    for row in (row for row in listed if row.command == "inspect"):
        with contextlib.redirect_stdout(io.StringIO()):
            results[row.name] = _result(inspected(scratch, *row.paths, *row.options))
    if jobs := {row.name: row.job() for row in listed if row.command in ("fix", "export")}:
        results |= {name: _result(repairs) for name, repairs in run_all(jobs).items()}
    return results


def check_rows(checked):
    requests, results = {}, {}
    for row in checked:
        try:
            open_release(given := row.request())
            requests[row.name] = given
        except UsageError as error:
            results[row.name] = 2, {str(error).partition("[")[2].partition("]")[0]}, None
    reports = check_all(requests) if requests else {}
    return results | {name: _result(report) for name, report in reports.items()}


def _result(report):
    code = exit_code(report.verdict)
    repaired = {change.cause for change in getattr(report, "changes", ())}
    mild = causes(report, "warn") | causes(report, "inconclusive") | repaired
    return code, causes(report) if code == 1 else mild, report


def _renamed(source, folder, moved):
    """Side files keep their names: a name is all that tells a list of labels from notes."""
    if source.is_dir():
        files = {f: folder / f.relative_to(source) for f in source.rglob("*") if f.is_file()}
    else:
        weights = source.with_suffix(".bin"), source.with_name(f"{source.name}.data")
        files = {file: folder / file.name for file in (source, *filter(Path.is_file, weights))}
    stems = sorted({file.stem for file in files})
    for file, target in files.items():
        suffix = {".tflite": ".dat"}.get(file.suffix, file.suffix)
        is_ir = file.suffix in (".xml", ".bin") and file.with_suffix(".bin").is_file()
        if file.suffix in (".tflite", ".onnx") or is_ir:
            target = target.with_name(f"{stems.index(file.stem)}{suffix}")
        target.parent.mkdir(parents=True, exist_ok=True)
        moved[file.resolve()] = shutil.copyfile(file, target)
    return folder if source.is_dir() else moved[source.resolve()]


def _following(config, target, moved):
    """A copy that declares the renamed files."""
    kept = []
    for entry in tomlkit.parse(config.read_text()).unwrap()["artifact"]:
        if model := moved.get((config.parent / entry["path"]).resolve()):
            anchors = (
                {"anchors": str(config.parent / entry["anchors"])} if "anchors" in entry else {}
            )
            kept.append(entry | anchors | {"path": str(model)})
    target.write_text(tomlkit.dumps({"artifact": kept}))
    return target
