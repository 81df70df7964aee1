"""One COCO file's boxes, written in each other format."""

import json
import subprocess
import sys

from ssdgate.base.environment import child_environment

# By TensorFlow itself, as the tutorials' generate_tfrecord.py does.
_WRITE_RECORDS = """
import json, sys, tensorflow as tf
def feature(values):
    if values and isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    if values and isinstance(values[0], int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))
    values = [v.encode() if isinstance(v, str) else v for v in values]
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
writers = [tf.io.TFRecordWriter(f"{sys.argv[1]}-0000{n}-of-00002") for n in range(2)]
for n, (path, features) in enumerate(json.load(sys.stdin)):
    features["image/encoded"] = [open(path, "rb").read()]
    features = tf.train.Features(feature={key: feature(v) for key, v in features.items()})
    writers[n % 2].write(tf.train.Example(features=features).SerializeToString())
[writer.close() for writer in writers]
"""


def _read(coco):
    data = json.loads(coco.read_text())
    names = {category["id"]: category["name"] for category in data["categories"]}
    for image in data["images"]:
        own = (o for o in data["annotations"] if o["image_id"] == image["id"])
        boxes = [(o["category_id"], names[o["category_id"]], *o["bbox"]) for o in own]
        corners = [(n, name, x, y, x + w, y + h) for n, name, x, y, w, h in boxes]
        yield image["file_name"], image["width"], image["height"], corners


def as_records(coco, images, prefix):
    examples = []
    for name, width, height, boxes in _read(coco):
        ids, texts, *sides = [*map(list, zip(*boxes, strict=True))] or [[]] * 6
        features = {"image/filename": [name], "image/object/class/label": ids}
        features["image/object/class/text"] = texts
        for key, values, side in zip(
            ("xmin", "ymin", "xmax", "ymax"), sides, (width, height) * 2, strict=True
        ):
            features[f"image/object/bbox/{key}"] = [value / side for value in values]
        examples.append((str(images / name), features))
    command = [sys.executable, "-c", _WRITE_RECORDS, str(prefix)]
    subprocess.run(
        command, input=json.dumps(examples).encode(), env=child_environment(), check=True
    )
    return prefix


def as_voc(coco, folder):
    folder.mkdir()
    for name, width, height, boxes in _read(coco):
        objects = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
            f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
            for _, label, a, b, c, d in boxes
        )
        size = f"<size><width>{width}</width><height>{height}</height></size>"
        (folder / name).with_suffix(".xml").write_text(f"<annotation>{size}{objects}</annotation>")
    return folder
