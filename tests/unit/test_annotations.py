"""Categories are tied to classes, and never dropped or renumbered without a word."""

from dataclasses import replace

import numpy as np
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.checks import accuracy
from ssdgate.checks.accuracy import scored
from ssdgate.detection.accuracy import average_precisions
from ssdgate.detection.types import Detections
from ssdgate.release.ground_truth import GroundTruth
from ssdgate.sidefiles.annotations import Annotated, Truth, read_annotations
from ssdgate.sidefiles.labels import LabelMap
from support.records import export, release, said, survey

LABELS = {"labels": LabelMap({1: "cat", 2: "dog", 3: "cow"}, is_list=False)}
BOXES = [(10 + 30 * n, 10, 20, 20) for n in range(3)]
FOUND = Detections(
    np.array([[y, x, y + h, x + w] for x, y, w, h in BOXES]) / 100, np.full(3, 0.9), np.arange(3)
)


def annotated(categories, *, labels=LABELS):
    """Twenty images, each with the first three categories where classes 0, 1 and 2 are found."""
    truths = tuple(Truth(c, box, 400) for c, box in zip(categories, BOXES * 2, strict=False))
    images = {str(n): Annotated((str(n),), (100, 100), truths) for n in range(20)}
    declared = {"channels": "rgb", "std": 1}
    found = survey(
        release(
            export(declared=declared), truth=GroundTruth(images, categories, 20), label_maps=labels
        ),
        {},
    )
    subject = found.reference
    subject.measured = replace(subject.measured, found=dict.fromkeys(images, ((100, 100), FOUND)))
    return found


@pytest.mark.parametrize(
    ("categories", "outcome"),
    [
        ({1: "cat", 2: "dog", 3: "cow"}, "pass"),
        ({1: "cat", 2: "dog", 3: "cattle"}, "inconclusive"),
        ({1: "cat", 2: "dog", 3: "cow", 4: "bird"}, "warn"),
    ],
)
def test_a_category_with_no_class(categories, outcome):
    assert accuracy.every_category_has_a_class(annotated(categories))[0].outcome == outcome


def test_a_near_miss_in_spelling_is_told():
    truth = annotated({1: "cat", 2: "dogs", 3: "cow"}).release.truth
    assert truth.misspelt(LABELS["labels"].by_class) == ("dogs", "dog")


def test_ids_in_another_order_than_the_label_maps_warn():
    found = annotated({1: "cat", 3: "dog", 2: "cow"})
    assert said(accuracy.category_ids_are_the_label_maps(found)) == [("warn", "label-map")]
    assert said(accuracy.map_can_be_measured(found.reference)) == [("pass", None)]


@pytest.mark.parametrize(("ids", "outcome"), [((1, 2, 3), "pass"), ((1, 3, 2), "inconclusive")])
def test_a_tie_by_ids_says_so_and_is_no_pass_if_another_does_better(ids, outcome):
    found = annotated(dict(zip(ids, "abc", strict=True)), labels={})
    (finding,) = accuracy.map_can_be_measured(found.reference)
    assert (finding.outcome, "guess" in finding.message) == (outcome, True)


@pytest.mark.parametrize(("kind", "expected"), [("crowd", 1.0), ("difficult", 0.5)])
def test_only_a_crowd_excuses_whatever_lies_inside_it(kind, expected):
    truths = (Truth(1, BOXES[0], 400), Truth(1, (30, 0, 70, 100), 7000, **{kind: True}))
    truth = GroundTruth({"a": Annotated(("a",), (100, 100), truths)}, {1: "cat"}, 1)
    found = Detections(FOUND.boxes[:2], np.array([0.8, 0.9]), np.zeros(2, int))
    precision = average_precisions(scored(truth, {1: 0}, {"a": ((100, 100), found)}))
    assert precision == {0: pytest.approx(expected)}


CSV = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,cat,10,5,30,25\n"
CVAT = '<annotations><image name="a.jpg" width="100" height="50">{}</image></annotations>'
SAVED = {
    "CSV": {"a.csv": CSV},
    "CSV from a spreadsheet": {
        "a.csv": "\ufeff"
        + CSV.title().replace(",", ";").replace("Cat;10", "cat;10,0").replace("\n", "\r\n")
    },
    "CVAT": {"a.xml": CVAT.format('<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25"/>')},
    "CVAT polygon": {"a.xml": CVAT.format('<polygon label="cat" points="10,5;30,9;12,25"/>')},
    "YOLO": {"a.txt": "1 .2 .3 .2 .4\n", "classes.txt": "dog\ncat\n", "train.txt": "a.jpg\n"},
    "YOLO polygon": {"a.txt": "0 .1 .1 .3 .2 .2 .5", "obj.names": "cat"},
    "Ultralytics": {"a.txt": "1 .2 .3 .2 .4", "../data.yaml": "names:\n  0: no\n  1: cat\n"},
    "Roboflow": {"a.txt": "1 .2 .3 .2 .4 .9", "../data.yaml": "names: ['dog', 'cat']"},
}


def saved(files, tmp_path):
    (folder := tmp_path / "labels").mkdir()
    for name, text in files.items():
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder if len(files) > 1 else folder / name


@pytest.mark.parametrize("case", SAVED)
def test_each_way_to_save_one_box(case, tmp_path):
    annotations = read_annotations(saved(SAVED[case], tmp_path))
    ((truth,),) = (image.truths for image in annotations.images)
    shares = np.divide(truth.box, annotations.images[0].size[::-1] * 2)
    assert (annotations.categories[truth.category], [*shares]) == (
        "cat",
        pytest.approx([0.1, 0.1, 0.2, 0.4]),
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.csv": "image,label\n"}, "lacks filename, class, xmin"),
        ({"a.csv": CSV.replace("30", "wide")}, "in a row of a.jpg"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"a.xml": CVAT.format('<box rotation="9"/>')}, "rotated"),
        ({"a.txt": "0 20 30 20 40", "classes.txt": "cat"}, "not normalized"),
        ({"a.txt": "0 .2 .3", "classes.txt": "cat"}, "not a class and a box"),
        ({"a.txt": "3 .2 .3 .2 .4", "classes.txt": "cat"}, "uses the class 3"),
        ({"a.record": bytes.fromhex("0300000000000000b099490e") + b"ab"}, "cut short"),
    ],
)
def test_annotations_that_cannot_be_trusted_are_refused(files, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        read_annotations(saved(files, tmp_path))
