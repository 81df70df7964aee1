"""Runs Ultralytics, in a Python of its own, as the independent judge of YOLO files.

`judge RESULT DATA MODEL...` writes each model's `predict` and `val` results as JSON.
`val DATA MODEL` is `yolo val`. `export OUT` exports untrained models of several families.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

SIZE = 160  # of the corpus's models; it would run a dynamic one at 640


def offline_yolo(scratch):
    """Return the YOLO class, set up so that it downloads and reports nothing."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=scratch)
    os.environ.update(YOLO_VERBOSE="false", OPENVINO_TELEMETRY_OPTOUT="1")
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # `val` would download it, although it plots nothing
    return YOLO


def val(yolo, data, model):
    return float(yolo(model, task="detect").val(data=data, imgsz=SIZE, plots=False).box.map)


def judge(yolo, result, data, *models):
    found = {}
    for model in models:
        found[model], loaded = {"map": val(yolo, data, model)}, yolo(model, task="detect")
        for name in ("images", "resized"):
            results = loaded.predict(Path(data).with_name(name), imgsz=SIZE, rect=False)
            found[model][name] = {each.path: each.boxes.data.tolist() for each in results}
    Path(result).write_text(json.dumps(found))


def export(yolo, out):
    import torch

    for name in ("yolo11n", "yolov5n", "yolov10n", "yolo11n-seg", "yolo11n-pose", "yolo11n-obb"):
        torch.manual_seed(0)
        model = yolo(f"{name}.yaml")
        # With the initial statistics of batch norm, the image would not reach the outputs.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        cells = torch.rand(8, 3, 6, 8)
        model.model.train()(torch.nn.functional.interpolate(cells, scale_factor=16))
        (folder := Path(out) / name).mkdir()
        model.save(folder / "model.pt")
        for options in ({"format": "onnx", "simplify": False}, {"format": "openvino"}):
            yolo(folder / "model.pt").export(imgsz=(96, 128), **options)
        (folder / "model.pt").unlink()


if __name__ == "__main__":
    job = {"judge": judge, "val": val, "export": export}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # it writes its logs to the working folder
        print(job(offline_yolo(folder), *sys.argv[2:]))
