"""What every form of the report shows."""

from msgspec import structs

from ssdgate.base.findings import Cause, Check, Cost, Finding, Outcome
from ssdgate.report.summary import problems, terms_in
from ssdgate.report.terms import TITLES


def finding(artifact, cause, message="It is so.", outcome=Outcome.WARN):
    return Finding(Check.SCORES, artifact, outcome, message, Cause(cause), f"No {cause}.")


def test_files_of_which_the_same_is_said_share_a_block():
    found = problems([finding(name, "nms-mode") for name in "abc"] + [finding("c", "anchors")])
    assert [problem.names for problem in found] == [("a", "b"), ("c",)]


def test_a_failing_file_gets_one_block_with_its_cause_evidence_cost_and_fix():
    cost = "3 of the reference's 9 confident detections are missing, and 0 are extra."
    said = [
        finding("a", "nms-mode"),
        finding("a", "anchors", "They moved. It has box error 0.30.", Outcome.FAIL),
        structs.replace(
            finding("a", "anchors", f"They moved. {cost}", Outcome.FAIL), cost=Cost(cost, 9, 3, 0)
        ),
    ]
    (block,) = problems(said)
    first, second = block.diagnoses
    assert (block.outcome, first.title, second.outcome) == ("fail", TITLES["anchors"], "warn")
    assert first.lines == [
        "Evidence: They moved. It has box error 0.30.",
        f"Cost: {cost}",
        "Fix: No anchors.",
    ]
    assert [*terms_in([block])] == ["anchors", "confident", "box error"]


def test_a_doubt_does_not_state_its_cause_as_a_fact():
    (block,) = problems([finding("a", "anchors", outcome=Outcome.INCONCLUSIVE)])
    assert block.diagnoses[0].title == "It is so."


def test_every_cause_has_plain_words():
    assert TITLES.keys() == {*Cause}
