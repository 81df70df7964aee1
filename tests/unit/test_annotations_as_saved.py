"""Annotations as tools and spreadsheets save them, and the images that they describe."""

import json
import unicodedata

import numpy as np
import pytest

from ssdgate.base.errors import UsageError
from ssdgate.images.files import find_images
from ssdgate.release.ground_truth import read_truth
from ssdgate.sidefiles.annotations import read_annotations
from ssdgate.sidefiles.annotations.examples import from_examples

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
ROW = "a.jpg,100,50,cat,10,5,30,25\n"
SEMICOLONS = (HEADER + ROW).replace(",", ";")
CVAT = '<annotations><image name="a.jpg" width="100" height="50">{}</image></annotations>'
CVAT_BOX = '<box label="cat" xtl="10" ytl="5" xbr="30" ybr="25" group_id="1"/>'
VOC = (
    "<annotation{}><filename>{}</filename><size><width>100</width><height>50</height></size>"
    "<object><name>cat</name><bndbox><xmin>.1</xmin><ymin>.1</ymin><xmax>.3</xmax><ymax>.5</ymax>"
    "</bndbox></object></annotation>"
)
YOLO, POSE = "0 .2 .3 .2 .4", "0 .2 .3 .2 .4 .15 .2 .25 .4"


def coco(*names, bbox=(10, 5, 20, 20), width=100, height=50):
    """Return a COCO file in which each image has one object, of a category named after it."""
    listed = [*enumerate(names)]
    images = [{"id": n, "file_name": name, "width": width, "height": height} for n, name in listed]
    objects = [{"image_id": n, "category_id": n, "bbox": bbox, "iscrowd": None} for n, _ in listed]
    categories = [{"id": n, "name": name if len(names) > 1 else " cat "} for n, name in listed]
    return json.dumps({"images": images, "annotations": objects, "categories": categories})


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def read(files, tmp_path):
    write(folder := tmp_path / "set" / "val" / "labels", files)
    return read_annotations(folder if len(files) > 1 else folder / next(iter(files)))


ONE_BOX = {
    "CSV in 0..1": {"a.csv": HEADER + "a.jpg,100,50,cat,0.1,0.1,0.3,0.5"},
    "CSV in 0..1, no size": {"a.csv": "filename,class,xmin,ymin,xmax,ymax\na,cat,.1,.1,.3,.5"},
    "sep line": {"a.csv": "sep=;\n" + SEMICOLONS},
    "title rows": {"a.csv": "Boxes, by class, for 2024;;\n;;;\n" + SEMICOLONS},
    "total row": {"a.csv": HEADER + ROW + "Total,100,50,1,10,5,30,25"},
    "total in German": {"a.csv": SEMICOLONS + ";;;;;;;\nGesamt;;;;10;5;30;25\nvon Anna"},
    "repeated header": {"a.csv": HEADER + HEADER + ROW},
    "other column spelling": {"a.csv": HEADER.replace("min", "_Min").replace("en", "e n") + ROW},
    "thousands commas": {"a.csv": HEADER + 'a.jpg,"10,000",50,cat,"1,000.0",5,"3,000",25'},
    "thousands points": {
        "a.csv": SEMICOLONS.replace("100;50;cat;10;5;30", "1.000;50;cat;100,0;5;300")
    },
    "thousands spaces": {"a.csv": HEADER + "a.jpg,1\u00a0000,50,cat,100,5,300,25"},
    "COCO without a size": {"a.json": coco("a.jpg", width=None, height=None)},
    "COCO in 0..1": {"a.json": coco("a.jpg", bbox=(0.1, 0.1, 0.2, 0.4))},
    "VOC in 0..1, with a namespace": {"a.xml": VOC.format(' xmlns="urn:voc"', "a.jpg")},
    "CVAT mask": {
        "a.xml": CVAT.format('<mask label="cat" left="10" top="5" width="20" height="20"/>')
    },
    "CVAT ellipse": {
        "a.xml": CVAT.format('<ellipse label="cat" cx="20" cy="15" rx="10" ry="10"/>')
    },
    "CVAT tag and keypoints": {
        "a.xml": CVAT.format(CVAT_BOX + '<tag label="day"/><points label="eye" group_id="1"/>')
    },
    "data.yml": {"a.txt": YOLO, "../../data.yml": "names: [cat]"},
    "config of another name": {"a.txt": YOLO, "../pets.yaml": "val: images\nnames: [cat]"},
    "capitals": {"a.TXT": YOLO, "classes.TXT": "cat"},
    "YOLO with a comment": {"a.txt": f"# class x y w h\n{YOLO}", "classes.txt": "cat"},
    "pose": {"a.txt": POSE, "../data.yaml": "kpt_shape: [2, 2]\nnames: [cat]"},
    "pose beside a list": {"a.txt": POSE, "classes.txt": "cat", "../data.yaml": "kpt_shape: [2,2]"},
    "pose with visibility": {"a.txt": f"{YOLO} .15 .2 2 0 0 0", "classes.txt": "cat"},
}


@pytest.mark.parametrize("case", ONE_BOX)
def test_one_box_is_read_however_it_was_saved(case, tmp_path):
    annotations = read(ONE_BOX[case], tmp_path)
    (image,) = annotations.images
    (truth,) = image.truths
    assert annotations.categories[truth.category] == "cat"
    box = np.divide(truth.box, (image.size or (50, 100))[::-1] * 2)
    assert [*box] == pytest.approx([0.1, 0.1, 0.2, 0.4])


def test_a_row_without_a_box_is_an_image_without_objects(tmp_path):
    images = read({"a.csv": HEADER + ROW + "b.jpg,100,50,,0,0,0,0\nc.jpg"}, tmp_path).images
    assert [len(image.truths) for image in images] == [1, 0, 0]


def test_a_placeholder_among_pixels_is_not_the_whole_image(tmp_path):
    images = read({"a.csv": HEADER + ROW + "b.jpg,100,50,cat,0,0,1,1"}, tmp_path).images
    assert [image.size for image in images] == [(50, 100), (50, 100)]


def test_a_rotated_ellipse_counts_as_its_bounding_box(tmp_path):
    ellipse = '<ellipse label="cat" cx="20" cy="15" rx="10" ry="5" rotation="90"/>'
    (image,) = read({"a.xml": CVAT.format(ellipse)}, tmp_path).images
    assert image.truths[0].box == pytest.approx((15, 5, 10, 20))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.csv": HEADER}, "no rows below its header"),
        ({"a.csv": HEADER + ROW.replace("cat", "")}, r"line 2\), a box has no class"),
        ({"a.csv": HEADER + ROW + ROW.replace("a.jpg", "")}, "line 3 has no filename"),
        ({"a.csv": HEADER + ROW.replace("10,5", "10,5,5")}, "line 2 has more cells"),
        ({"a.csv": SEMICOLONS.replace(";30", ";1.300")}, "'1.300'.*thousands or decimals"),
        ({"a.json": coco("a", "b").replace('"id": 1, "f', '"id": 0, "f')}, "share the id 0"),
        ({"a.xml": CVAT.format('<polyline label="cat"/>')}, "cat in a.jpg is drawn as <polyline>"),
        ({"a.xml": CVAT.format('<mask label="cat"/>')}, "left of a mask in a.jpg"),
        ({"a.txt": POSE, "classes.txt": "cat"}, "polygons, or boxes followed by keypoints"),
        ({"a.txt": f"boxes\n{YOLO}", "classes.txt": "cat"}, "'boxes' is not a class and a box"),
        ({"a.txt": YOLO, "classes.txt": "\ncat"}, "uses the class 0"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(files, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        read(files, tmp_path)


@pytest.mark.parametrize(
    ("numbers", "texts", "categories"),
    [
        ([1, 2], [b"cat", b"dog"], [(1, "cat"), (2, "dog")]),
        ([1, 1], [b"cat", b"dog"], [("cat", "cat"), ("dog", "dog")]),
        ([1, 2], [], [(1, "class 1"), (2, "class 2")]),
        ([1, 1], [b"", b"cat"], [(1, "cat"), (1, "cat")]),
    ],
)
def test_the_class_text_of_a_record_wins_over_its_number(numbers, texts, categories):
    features = {f"image/object/bbox/{side}": [0.5] * 2 for side in ("xmin", "ymin", "xmax", "ymax")}
    features |= {"image/object/class/label": numbers, "image/object/class/text": texts}
    read = from_examples([("a", features)])
    assert [(t.category, read.categories[t.category]) for t in read.images[0].truths] == categories


def matched(tmp_path, files, annotations, images):
    """Return the category of each image's one object."""
    write(tmp_path, files)
    truth = read_truth(tmp_path / annotations, find_images(tmp_path / images))
    return {name: truth.categories[own.truths[0].category] for name, own in truth.images.items()}


@pytest.mark.parametrize("written", ["{}/0.png", "images/{}/0.png", "C:\\set\\{}\\0.JPG"])
def test_images_of_one_name_in_two_folders_get_their_own_coco_boxes(written, tmp_path):
    one, two = map(written.format, ("day1", "day2"))
    files = {"a.json": coco(one, two), "img/day1/0.png": "", "img/day2/0.png": ""}
    assert matched(tmp_path, files, "a.json", "img") == {"day1/0.png": one, "day2/0.png": two}
    assert matched(tmp_path, files, "a.json", "img/day1") == {"0.png": one}


@pytest.mark.parametrize("layout", ["{kind}/{split}/0", "{split}/{kind}/0"])
def test_images_of_one_name_in_two_folders_get_their_own_yolo_boxes(layout, tmp_path):
    files, expected = {"classes.txt": "day\nnight"}, {}
    for number, split in enumerate(("day", "night")):
        image = layout.format(kind="images", split=split) + ".jpg"
        files[layout.format(kind="labels", split=split) + ".txt"] = f"{number} .2 .3 .2 .4"
        files[image], expected[image] = "", split
    assert matched(tmp_path, files, "", "") == expected


@pytest.mark.parametrize(("on_disk", "written"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_match_whether_composed_or_not(on_disk, written, tmp_path):
    stored, name = (unicodedata.normalize(form, "été.jpg") for form in (on_disk, written))
    assert matched(tmp_path, {"a.json": coco(name), stored: ""}, "a.json", "") == {stored: "cat"}


def test_the_filename_in_a_voc_file_settles_a_tie(tmp_path):
    files = {"a.xml": VOC.format("", "a.png"), "a.jpg": "", "a.png": ""}
    assert matched(tmp_path, files, "", "") == {"a.png": "cat"}


@pytest.mark.parametrize(
    ("names", "images", "words"),
    [
        (["0.png"], ["x/0.png", "y/0.png"], "0.png may describe x/0.png or y/0.png"),
        (["x/0.png", "y/0.png"], ["0.png"], "0.png is annotated twice"),
    ],
)
def test_a_tie_between_images_is_never_guessed(names, images, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        matched(tmp_path, {"a.json": coco(*names)} | dict.fromkeys(images, ""), "a.json", "")
