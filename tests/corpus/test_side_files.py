"""Published configs and label maps."""

import numpy as np
import pytest

from ssdgate.detection.anchors import generate_anchors
from ssdgate.formats.identify import read_head
from ssdgate.formats.tflite.file import POSTPROCESS, File
from ssdgate.sidefiles.labels import is_label_map, read_label_map
from ssdgate.sidefiles.pipeline import is_pipeline, read_pipeline

# Classes, side, resizing and the IoU limit of NMS.
CONFIGS = {
    "tf1_hand_exported.config": (1, 300, "stretch"),
    "tf1_hand_ssdlite_v2.config": (1, 300, "stretch"),
    "tf1_mediapipe_ssdlite_exported.config": (90, 320, "stretch"),
    "tf1_raccoon_ssd_mobilenet_v1.config": (1, 300, "stretch"),
    "tf2_efficientdet_d0.config": (4, 512, "pad"),
    "tf2_efficientdet_d0_exported.config": (4, 512, "pad"),
    "tf2_hand_fpnlite_exported.config": (7, 320, "stretch"),
    "tf2_raccoon_exported.config": (1, 300, "stretch"),
    "tf2_raccoon_ssd_mobilenet_v2.config": (1, 300, "stretch"),
    "ssd_mobilenet_v1_0.75_depth_quantized_300x300_pets_sync.config": (37, 300, "stretch"),
}
COCO_90, COCO_80 = (80, "person", 89, "toothbrush"), (80, "person", 79, "toothbrush")
# How many names, the first, and the last with its class.
LABELS = {
    "coco_question_marks_first.txt": COCO_90,
    "coral_coco_id_name.txt": COCO_90,
    "coral_coco_na.txt": COCO_90,
    "coral_pets_id_name.txt": (37, "Abyssinian", 36, "yorkshire_terrier"),
    "hand.pbtxt": (1, "hand", 0, "hand"),
    "microcontrollers.pbtxt": (4, "Raspberry_Pi_3", 3, "Heltec_ESP32_Lora"),
    "mscoco_label_map.pbtxt": COCO_90,
    "omz_coco_80cl.txt": COCO_80,
    "omz_coco_80cl_bkgr.txt": COCO_80,
    "omz_coco_91cl.txt": (91, "person", 90, "hair brush"),
    "omz_coco_91cl_bkgr.txt": (91, "person", 90, "hair brush"),
    "omz_voc_20cl_bkgr.txt": (20, "aeroplane", 19, "tvmonitor"),
    "raccoon.pbtxt": (1, "raccoon", 0, "raccoon"),
    "labelmap.txt": COCO_90,
    "object_detection_oidv4_labelmap.txt": (23, "Bicycle", 22, "Car"),
    "pet_label_map.pbtxt": (37, "Abyssinian", 36, "yorkshire_terrier"),
    "labels_coco_dataset_80.txt": COCO_80,
    "traffic_label_map.pbtxt": (3, "sedan", 2, "large_veh_bus"),
}


def test_every_real_config_is_read(corpus):
    found = {}
    for path in (corpus / "public").rglob("*.config"):
        assert is_pipeline(read_head(path))
        read = read_pipeline(path)
        assert (read.converter, read.box_scales) == ("sigmoid", (10, 10, 5, 5))
        assert (str(read.scaling) == "-1..1") is ("efficientdet" not in path.name)
        found[path.name] = (read.classes, read.size[0], read.resize)
    assert found == CONFIGS


def test_every_real_label_map_is_read(corpus):
    found = {}
    for path in (corpus / "public").rglob("*txt"):
        if is_label_map(read_head(path), path):
            names = read_label_map(path).by_class
            found[path.name] = (len(names), names[0], max(names), names[max(names)])
    assert found == LABELS


@pytest.mark.parametrize(
    ("config", "model"),
    [
        ("retrained/pipeline.config", "retrained/healthy/tflite/model_float.tflite"),
        (
            "public/configs/tf2_hand_fpnlite_exported.config",
            "public/models/fpnlite_tf2_retrained/detect_quant.tflite",
        ),
    ],
)
def test_anchors_of_a_config_are_those_that_the_real_api_exported(config, model, corpus):
    file, pipeline = File((corpus / model).read_bytes()), read_pipeline(corpus / config)
    exported = file.value(dict(file.operators)[POSTPROCESS].Inputs(2))
    anchors = generate_anchors(pipeline.anchors, pipeline.size, len(exported))
    np.testing.assert_allclose(anchors, exported, atol=1e-6)
