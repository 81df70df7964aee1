"""Other people's files, and edits that pooled errors hide: each row of their tables, renamed."""

import argparse
import csv
import shlex
import shutil

import pytest

from ssdgate.base.errors import UsageError
from ssdgate.gate.options import add_check_options, request_from
from ssdgate.release.opening import open_release
from ssdgate.report.model import exit_code
from support.running import causes, check_all, findings, inspect

pytestmark = pytest.mark.slow

TABLES = ("subtle", "upstream", "published")
BUILT = ("9", "10")  # the tables also hold rows for what is not built yet


def renamed(source, target):
    """Models get names that say nothing. A name is all that tells a list of labels from notes."""
    if source.is_file():
        return shutil.copyfile(source, target.with_suffix(source.suffix))
    shutil.copytree(source, target)
    for number, model in enumerate(sorted(target.rglob("*.tflite"))):
        model.rename(model.with_name(f"{number}.dat"))
    return target


@pytest.fixture(scope="module")
def rows(corpus, tmp_path_factory):
    """Each with its command's name, its renamed paths, and its options."""
    found = []
    for table in TABLES:
        with (corpus / table / "CASES.tsv").open() as lines:
            listed = [row for row in csv.DictReader(lines, delimiter="\t") if row["issue"] in BUILT]
        for row in listed:
            command, *words = shlex.split(row["arguments"])
            count = next((n for n, word in enumerate(words) if word.startswith("--")), len(words))
            folder = tmp_path_factory.mktemp("row")
            paths = {
                w: renamed(corpus / table / w, folder / str(n)) for n, w in enumerate(words[:count])
            }
            options = [str(paths.get(word, word)) for word in words[count:]]
            found.append(
                row
                | {
                    "command": command,
                    "paths": [*paths.values()],
                    "options": options,
                    "base": corpus / table,
                }
            )
    return found


def is_right(row, code, named):
    wanted = {*row["cause"].split("|")} - {""}
    explained = named <= wanted if code == 1 else not wanted or named & wanted
    return str(code) in row["exit"].split("|") and bool(explained)


def test_each_check_row(rows):
    parser, requests, wrong = argparse.ArgumentParser(), {}, {}
    add_check_options(parser.add_argument)
    checked = {row["case"]: row for row in rows if row["command"] == "check"}
    for case, row in checked.items():
        given = request_from(
            parser.parse_args([*row["options"], "--fuzz=0"]), row["paths"], row["base"]
        )
        try:
            open_release(given)
            requests[case] = given
        except UsageError as error:
            if not is_right(row, 2, {str(error).partition("[")[2].partition("]")[0]}):
                wrong[case] = error
    for case, report in check_all(requests).items():
        code = exit_code(report.verdict)
        named = (
            causes(report) if code == 1 else causes(report, "warn") | causes(report, "inconclusive")
        )
        if not is_right(checked[case], code, named):
            wrong[case] = [str(finding) for finding in findings(report) if finding.fix]
    assert (len(checked), wrong) == (29, {})


def test_each_inspect_row(rows, tmp_path):
    inspected = [row for row in rows if row["command"] == "inspect"]
    for row in inspected:
        code, failures = inspect(tmp_path, *row["paths"], *row["options"])
        assert is_right(row, code, {failure["cause"] for failure in failures}), row["case"]
    assert len(inspected) == 3
