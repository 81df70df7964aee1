"""What a person at a terminal sees of a report."""

import io

import pytest
from rich.console import Console

from ssdgate.base.findings import Cause, Check, Cost, Finding, Outcome
from ssdgate.report import terminal
from ssdgate.report.model import ArtifactEntry, Images, Report, verdict_of
from ssdgate.report.terms import explain_in_place

MODELS = (
    ArtifactEntry(
        path="r/a.onnx", format="onnx", sha256="", role="reference", size_bytes=4_200_000
    ),
    ArtifactEntry(path="r/b.onnx", format="onnx", sha256="", role="export", size_bytes=76_000),
)
COST = "3 of the reference's 9 confident detections are missing."


def shown(*findings, width=100):
    findings = (Finding(Check.HEADS, "r/b.onnx", Outcome.PASS, "It agrees."), *findings)
    report = Report(
        verdict=verdict_of(findings), images=Images(24, False), artifacts=MODELS, findings=findings
    )
    terminal.show(report, Console(file=(file := io.StringIO()), width=width))
    return [" ".join(line.split()) for line in file.getvalue().splitlines() if line]


def wrong_anchors(outcome):
    message, cost = f"It has box error 0.30. {COST}", Cost(COST)
    return Finding(Check.HEADS, "r/b.onnx", outcome, message, Cause.ANCHORS, "Do this.", cost=cost)


def test_a_healthy_run_is_a_table_with_sizes_and_one_line():
    assert shown() == [
        "artifact size shapes scores parity latency",
        "a.onnx 4.2 MB not run not run reference not run",
        "b.onnx 76.0 kB not run not run pass not run",
        "PASS: 2 models in r, on 24 images",
    ]


def test_a_narrow_terminal_shows_the_sizes_too():
    assert "b.onnx size 76.0 kB, shapes" in " ".join(shown(width=40))


def test_a_failure_says_what_is_wrong_its_cost_and_its_fix_with_no_glossary():
    assert shown(wrong_anchors(Outcome.FAIL))[3:] == [
        "FAIL b.onnx",
        "[anchors] Its boxes are decoded with the wrong anchors.",
        "Evidence: It has box error 0.30 (1 - IoU).",
        "Cost: 3 of the reference's 9 confident detections (score 0.5 or more) are missing.",
        "Fix: Do this.",
        "More: ssdgate explain anchors",
        "FAIL: 2 models in r, on 24 images; 1 failed",
    ]


@pytest.mark.parametrize(("outcome", "points"), [("inconclusive", True), ("warn", False)])
def test_only_a_serious_cause_points_to_its_explanation(outcome, points):
    assert ("More: ssdgate explain anchors" in shown(wrong_anchors(Outcome(outcome)))) is points


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("box error 0.3 (tolerance 0.1).", "box error 0.3 (1 - IoU; tolerance 0.1)."),
        ("It agrees (box error 0.01).", "It agrees (box error 0.01: 1 - IoU)."),
        ("box error is 0.30, box error 0.2", "box error is 0.30 (1 - IoU), box error 0.2"),
        ("disagreement.onnx, inbox error 0.2", "disagreement.onnx, inbox error 0.2"),
    ],
)
def test_a_term_is_explained_where_it_is_first_used(text, expected):
    explained = set()
    assert explain_in_place(text, explained) == expected
    assert explain_in_place(text, explained) == text
