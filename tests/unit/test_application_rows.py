"""An application's rows are read as people print them, or refused with the cause."""

import json
from pathlib import Path

import pytest

from ssdgate.application.coco_results import parse_results
from ssdgate.application.rows import FORMAT, Row, parse_rows
from ssdgate.diagnosis.imitation.error import LabelPair
from ssdgate.diagnosis.imitation.labels import judge_labels

FILES = {"a b.png": Path("/photos/a b.png"), "0042.jpg": Path("/photos/0042.jpg")}
ROW = Row("traffic light", 0.5, (1.0, 2.0, 30.5, 40.0))
NAMES = {0: "cat", 1: "dog", 2: "traffic light"}


@pytest.mark.parametrize(
    "text",
    [
        "a b.png,traffic light,0.5,1,2,30.5,40",
        f"\ufeff{FORMAT}\r\n/photos/a b.png,traffic light,.5,1,2,30.5,40\r\n",
        "a b.png;traffic light;0,5;1;2;30,5;40;",
        '"a b.png", "traffic light", "0,5", 1, 2, "30,5", 40',
        "C:\\photos\\A B.PNG\ttraffic light\t50%\t1\t2\t30.5\t40",
        "label,image,ymin,xmin,ymax,xmax,score\ntraffic light,a b.png,2,1,40,30.5,5e-1",
        "--- main\n01-02 03:04:05.678 9 9 I ssdgate : a b.png,traffic light,0.5,1,2,30.5,40",
        "Loaded a b.png, 640, 480\n\x1b[32ma b.png,traffic light,0.5,1,2,30.5,40\x1b[0m\nDone.",
    ],
)
def test_a_row_is_read(text):
    assert parse_rows(text, FILES) == {"a b.png": [ROW]}


@pytest.mark.parametrize("text", ["", "\n", "image,label,score,xmin,ymin,xmax,ymax\n"])
def test_no_rows_means_that_nothing_was_found(text):
    assert parse_rows(text, FILES) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b.png,cat,0,5,1,2,30,5,40", "decimal commas"),
        ("a b.png,cat,1,2,30,40", "five numbers"),
        ("other.png,cat,0.5,1,2,30,40", "no line is a row about one of the images"),
        ("cat 0.5 \x1b]0;title\x07", r"The last line is .cat 0.5 \\x1b"),
    ],
)
def test_a_row_that_cannot_be_read_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_rows(text, FILES)


def test_coco_results_are_read_by_file_name_or_by_the_ids_of_the_annotations(tmp_path):
    def results(image, category):
        row = {"image_id": image, "category_id": category, "bbox": [1, 2, 29.5, 38], "score": 0.5}
        return json.dumps([row])

    index = {
        "images": [{"id": 7, "file_name": "a b.png"}],
        "categories": [{"id": 10, "name": "traffic light"}],
    }
    (annotations := tmp_path / "instances.json").write_text(json.dumps(index))
    assert parse_results(results(7, 10), FILES, annotations) == {"a b.png": [ROW]}
    assert parse_results(results(42, 3), FILES, None) == {"0042.jpg": [ROW._replace(label="3")]}
    with pytest.raises(ValueError, match="no image has an id such as 7"):
        parse_results(results(7, 10), FILES, None)


@pytest.mark.parametrize(
    ("labels", "bases", "expected"),
    [
        (("Cat", "dog", "traffic_light"), {0}, None),
        (("0", "1", "2"), {0}, None),
        (("1", "2.0", "3"), {0, 1}, None),
        (("1", "2", "3"), {0}, ("fail", "class-offset")),
        (("dog", "traffic light", "cat"), {0}, ("fail", "class-offset")),
        (("???", "cat", "dog"), {0}, ("fail", "class-offset")),
        (("dog", "cat", "traffic light"), {0}, ("fail", "label-map")),
        (("1", "0", "2"), {0}, ("fail", "label-map")),
        (("cat", "dog", "signal"), {0}, ("warn", "label-map")),
        (("Katze", "Hund", "Ampel"), {0}, ("warn", None)),
    ],
)
def test_labels_are_judged_by_the_models_classes(labels, bases, expected):
    pairs = [LabelPair(number, label) for number, label in enumerate(labels)] * 5
    found = judge_labels(pairs, labels, NAMES, bases).judgement
    assert (found and (found.outcome, found.cause)) == expected
