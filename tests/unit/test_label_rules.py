"""A label map draws a warning only if it can mislead, and the warning says how."""

from dataclasses import replace
from pathlib import Path

import pytest

from ssdgate.checks.side_files import label_maps_name_its_classes
from ssdgate.release.request import Request, Target
from ssdgate.report.summary import problems
from ssdgate.sidefiles.labels import parse_label_map
from support.records import detector, export, release, survey

NAMES = "cat\ndog\ncow\n"
SHIFTED = "Its background row shifts every name by one."
FEWER = "It has fewer names than the model has classes."
MORE = "It has more names than the model has classes."
FROM_ZERO = "Its ids start at 0, so every name is off by one."


def pbtxt(names, first=1):
    return "".join(f"item {{ id: {n} name: '{w}' }}" for n, w in enumerate(names.split(), first))


def with_labels(texts, *others, **changes):
    """Return a release whose model, called `model`, has three classes and counts them from 0."""
    maps = {name: parse_label_map(text, Path("labels.txt")) for name, text in texts.items()}
    return release(export(), *others, label_maps=maps, **changes)


def titles(found):
    answer = label_maps_name_its_classes(survey(found, *[{}] * len(found.exports)))
    return {problem.names[0]: problem.diagnoses[0].title for problem in problems(answer)}


@pytest.mark.parametrize(
    "row", ["???", "background", "none", "None", "unlabeled", "__background__", "<bg>", "void"]
)
def test_a_background_row_is_no_class_and_no_warning(row):
    found = with_labels({"a": f"{row}\n{NAMES}"})
    assert (found.class_names(3), titles(found)) == ({0: "cat", 1: "dog", 2: "cow"}, {})


def test_the_background_may_be_the_last_row():
    found = with_labels({"a": f"{NAMES}background"})
    assert (found.class_names(3), titles(found)) == ({0: "cat", 1: "dog", 2: "cow"}, {})


def test_none_is_a_class_if_the_model_has_one_for_it():
    found = with_labels({"a": "none\nmask\nvisor"})
    assert (found.class_names(3), titles(found)) == ({0: "none", 1: "mask", 2: "visor"}, {})


def test_a_quote_at_one_end_belongs_to_the_name():
    found = with_labels({"a": 'pipe 1/2"\n"pipe 3/4"""\n\'90s car'})
    assert [*found.class_names(3).values()] == ['pipe 1/2"', 'pipe 3/4"', "'90s car"]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("cat\ndog", FEWER),
        ("???\ncat\ndog", FEWER),
        (f"{NAMES}hen", MORE),
        ("cat\n\ndog\ncow", "Its row 2 is blank."),
        (pbtxt(NAMES, 0), FROM_ZERO),
        (pbtxt(f"{NAMES}hen"), "It names classes that the model does not have."),
        (pbtxt("cat"), "It names too few classes."),
    ],
)
def test_each_fault_has_a_title_of_its_own(text, title):
    assert titles(with_labels({"a": text})) == {"a": title}


@pytest.mark.parametrize(
    ("fitting", "other", "expected"),
    [
        (NAMES, "car\nbus", {}),
        (NAMES, f"{NAMES}hen", {}),
        (NAMES, pbtxt("car bus van tram"), {}),
        (pbtxt(NAMES), "car\nbus", {}),
        # These are this model's own labels, and an application may well read them.
        (pbtxt(NAMES), "cat\ndog", {"other": FEWER}),
        (NAMES, pbtxt(NAMES, 0), {"other": FROM_ZERO}),
    ],
)
def test_another_models_list_draws_no_warning_beside_one_that_fits(fitting, other, expected):
    found = with_labels({"other": other, "own": fitting})
    assert (titles(found), found.class_names(3)[2]) == (expected, "cow")


def test_a_list_that_was_named_or_packed_is_always_judged():
    named = Request(paths=(Path("other"),))
    assert titles(with_labels({"other": "car", "own": NAMES}, request=named)) == {"other": FEWER}
    assert titles(with_labels({"model": "car", "own": NAMES})) == {"model": FEWER}
    assert titles(with_labels({"model": NAMES, "other": "car"})) == {"other": FEWER}


def test_a_background_row_warns_where_its_reader_does_not_add_one():
    text, frigate = f"???\n{NAMES}", (Target("frigate"),)
    assert titles(with_labels({"model": text})) == {"model": SHIFTED}
    assert titles(with_labels({"a": text}, targets=frigate)) == {"a": SHIFTED}


def test_a_background_row_warns_if_one_list_serves_two_ways_of_counting():
    graph = export("graph", outputs=replace(detector().outputs, class_base=1))
    texts = {"a": f"???\n{NAMES}"}
    assert titles(with_labels(texts, graph)) == {
        "a": "One list serves models that number their classes differently."
    }
    assert titles(with_labels(texts | {"b": pbtxt(NAMES)}, graph)) == {}
