"""Measures real models on their bare runtimes, with the independent judge and pycocotools."""

from types import SimpleNamespace

import numpy as np
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from generators.judge import runtimes, yolo
from generators.judge.comparison import Detection


def pixels_of(path, size=None):
    with Image.open(path) as image:
        rgb = image.convert("RGB")
    return np.array(rgb.resize(size, Image.Resampling.BILINEAR) if size else rgb)


def held_out(folder):
    """Return the images that `fix` and `export` do not calibrate on, which is every second one."""
    return sorted((folder / "images").iterdir())[::2]


def yolo_detections(file, folder, images, **options):
    labels = [*yaml.safe_load((folder / "data.yaml").read_text())["names"].values()]
    spec = SimpleNamespace(style="yolo_v8", size=(160, 160), nms_iou=0.7, max_detections=300)
    spec.labels, spec.classes = labels, len(labels)
    return [*yolo.detect(file, spec, [*map(pixels_of, images)], **options)]


def yolo_map(file, folder, images):
    def objects(image):
        for label, x, y, w, h in np.loadtxt(folder / "labels" / f"{image.stem}.txt", ndmin=2):
            yield Detection(int(label), 1, (y - h / 2, x - w / 2, y + h / 2, x + w / 2))

    found = yolo_detections(file, folder, images, min_score=0.001)
    return coco_map(found, [[*objects(image)] for image in images])


def ssd_map(file, folder, images, size, mean=127.5, std=127.5):
    """Return the mAP of an SSD that returns detections. `size` is its width and height."""
    spec = SimpleNamespace(is_yolo=False, size=size[::-1], mean=mean, std=std, activation="softmax")
    pixels = [pixels_of(image, size) for image in images]
    found = runtimes.detect(file, spec, pixels, runtimes.TF1_ORDER, reads_count=True)
    return coco_map(found, coco_objects(folder, images))


def coco_objects(folder, images):
    """Return each image's objects from instances.json, with classes numbered from 0."""
    truth = COCO(folder / "instances.json")
    entries = {entry["file_name"]: entry for entry in truth.imgs.values()}

    def objects(entry):
        for each in truth.imgToAnns[entry["id"]]:
            x, y, w, h = np.divide(each["bbox"], [entry["width"], entry["height"]] * 2)
            yield Detection(sorted(truth.cats).index(each["category_id"]), 1, (y, x, y + h, x + w))

    return [[*objects(entries[image.name])] for image in images]


def coco_map(found, objects):
    """Return COCO's mAP, in points. Both arguments hold a list of detections for each image."""

    def as_coco(by_image):
        rows = [(image, each) for image, listed in enumerate(by_image) for each in listed]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": n} for n in range(len(by_image))],
            "categories": [{"id": n} for n in {each.label for _, each in rows}],
            "annotations": [
                {"id": n, "image_id": image, "category_id": label, "score": score}
                | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "iscrowd": 0}
                for n, (image, (label, score, (y1, x1, y2, x2))) in enumerate(rows, 1)
            ],
        }
        coco.createIndex()
        return coco

    scoring = COCOeval(as_coco(objects), as_coco(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return 100 * scoring.stats[0]
