"""Each export against the application's declarations and the targets in the config."""

from collections.abc import Callable

from ssdgate.base.findings import Check
from ssdgate.checks.answers import Answer
from ssdgate.checks.rules import Results, a_release, readable, rule, running
from ssdgate.checks.static import declarations
from ssdgate.checks.static.targets import check_targets
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.evaluation import Evaluation
from ssdgate.release.release import Export, Release


def _declared(judge: Callable[[Export], Results]) -> Callable[[Case], Answer]:
    as_rule = rule(Check.CONTRACT, readable, otherwise="nothing of the kind is declared")
    return as_rule(lambda case: judge(case.export))


input_is_as_declared = _declared(declarations.input_tensor)
pixels_are_scaled_once = _declared(declarations.scaled_once)
resizing_is_as_in_training = _declared(declarations.resizing)
outputs_are_read_in_order = _declared(declarations.output_order)
outputs_bear_their_own_names = _declared(declarations.output_names)
metadata_lists_outputs_in_order = _declared(declarations.metadata_order)
metadata_finds_the_corners = _declared(declarations.metadata_corners)
corners_are_read_in_order = _declared(declarations.box_order)
classes_are_counted_alike = _declared(declarations.class_base)
unwritten_rows_are_not_read = _declared(declarations.count)


@rule(Check.CONTRACT, running, otherwise="no units are declared, and its boxes are not in pixels")
def boxes_are_read_in_their_units(case: Case) -> Results:
    normalized = bool(case.reference and case.reference.subject.box_units.value == "shares")
    units = case.subject.box_units
    return declarations.box_units(case.export, units, reference_is_normalized=normalized)


@rule(Check.TARGET, a_release, otherwise="the config names no targets")
def targets_have_all_it_needs(_: Evaluation, release: Release) -> Results:
    return check_targets(release)
