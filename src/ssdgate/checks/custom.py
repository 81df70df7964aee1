"""Rules of the user's own."""

from collections.abc import Callable
from typing import Concatenate

from ssdgate.base.findings import Check
from ssdgate.checks import rules
from ssdgate.checks.rules import P, Results
from ssdgate.evaluation.case import Case
from ssdgate.subjects.subject import Capability


def rule(
    check: str, *capabilities: Capability
) -> Callable[[Callable[Concatenate[Case, P], Results]], rules.Rule[Case, P]]:
    """Make a rule of a function that takes `ssd_target` and yields judgements.

    `check` is the id that reports list it under. The rule is skipped for a model that does not
    run, or that lacks one of the capabilities.
    """
    return rules.rule(Check(check), rules.running, *capabilities)
