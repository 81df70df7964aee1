"""Configs, label maps and annotations: as people save them."""

import json

import pytest

from generators.side_files import pipeline_config
from generators.specs import SPECS
from ssdgate.base.errors import UsageError
from ssdgate.formats.identify import read_head
from ssdgate.sidefiles.annotations import read_annotations
from ssdgate.sidefiles.labels import is_label_map, read_label_map
from ssdgate.sidefiles.pipeline import is_pipeline, read_pipeline

SAVED = {
    "plain": lambda text: text.encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-le"),
    "blank lines": lambda text: f"\n{text}\n".replace("\n", "\r\n\r\n").encode(),
}
NAMES = {0: "café crème", 1: "l'été", 2: "猫"}
WRITTEN_LABELS = [
    "# ours\ncafé crème\nl'été  # summer\n猫\n",
    '???\n"café crème"\n"l\'été"\n“猫”',
    "1 café crème\n2:\tl'été\n3,猫\n",
    'item { id: 1 name: “café crème” }\nitem: { id: 2, name: "l\'été" }\n# a cat\n'
    "item <\n name: '/m/01' id: 3 display_name: '\\347\\214\\253' >",
]
VOC = """<?xml version="1.0" encoding="GB2312"?>
<annotation><!-- by a tool --><filename>a.jpg</filename>
<size><width>40</width><height>30</height></size>
<object><name> 猫 </name><part><name>paw</name></part>
<bndbox><xmin>1</xmin><ymin>2.0</ymin><xmax>11</xmax><ymax>22</ymax></bndbox></object>
</annotation>"""
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 40, "height": 30}],
    "annotations": [{"image_id": "7", "category_id": 3, "bbox": [1, 2, 10, 20]}],
    "categories": [{"id": 3, "name": "猫"}],
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", WRITTEN_LABELS)
def test_labels_as_people_save_them(text, saved, tmp_path):
    (path := tmp_path / "labels.txt").write_bytes(SAVED[saved](text))
    assert is_label_map(read_head(path), path)
    assert read_label_map(path).by_class == NAMES


@pytest.mark.parametrize("saved", SAVED)
def test_config_as_people_save_it(saved, tmp_path):
    (original := tmp_path / "clean").write_text(pipeline_config(SPECS["mobilenet_v1"]))
    text = "# réglages\n" + original.read_text().replace('"', "'")
    text += 'train_config { fine_tune_checkpoint: "C:\\Users\\José\\x\\model.ckpt" batch_size: 8 }'
    (path := tmp_path / "p").write_bytes(SAVED[saved](text))
    assert is_pipeline(read_head(path))
    assert read_pipeline(path) == read_pipeline(original)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("name", "text"), [("a.XML", VOC), ("a.json", json.dumps(COCO, ensure_ascii=False))]
)
def test_annotations_as_people_save_them(name, text, saved, tmp_path):
    (tmp_path / name).write_bytes(SAVED[saved](text))
    annotations = read_annotations(tmp_path / name)
    (image,) = annotations.images
    (truth,) = image.truths
    assert (image.names[-1], image.size, truth.box) == ("a.jpg", (30, 40), (1, 2, 10, 20))
    assert annotations.categories[truth.category] == "猫"


def test_labels_saved_as_ansi(tmp_path):
    (tmp_path / "labels.txt").write_bytes("café\n".encode("cp1252"))
    assert read_label_map(tmp_path / "labels.txt").by_class == {0: "café"}


def test_bad_annotation_names_its_file_and_value(tmp_path):
    (tmp_path / "a.xml").write_text(VOC.replace("2.0", "2,0"), "utf-8")
    with pytest.raises(UsageError, match=r"a\.xml: <bndbox/ymin> is '2,0'"):
        read_annotations(tmp_path)
