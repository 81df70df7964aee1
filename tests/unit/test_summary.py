"""What every form of the report shows."""

from ssdgate.base.findings import Check, Finding, Outcome
from ssdgate.report.summary import problems


def test_each_cause_stands_with_its_own_fix_and_is_said_once():
    def warning(artifact, cause):
        return Finding(
            Check.SCORES, artifact, Outcome.WARN, f"It has {cause}.", cause, f"No {cause}."
        )

    found = problems([warning("a", "nms-mode"), warning("b", "anchors"), warning("b", "nms-mode")])
    assert [(problem.names, problem.fixes) for problem in found] == [
        (("a", "b"), ("Fix: No nms-mode.",)),
        (("b",), ("Fix: No anchors.",)),
    ]
