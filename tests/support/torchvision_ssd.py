"""`python torchvision_ssd.py OUT` trains a small torchvision SSD, and exports it in many ways.

It stands alone, and needs torch, torchvision, onnxscript and onnxruntime.
"""

import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from PIL import Image, ImageDraw
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.ssdlite import SSDLiteHead
from torchvision.ops import Conv2dNormActivation

WIDTH, HEIGHT, CLASSES, STEPS = 160, 96, 5, 400
COLOURS = [(220, 40, 40), (40, 200, 40), (40, 60, 220), (230, 220, 40)]
MEAN, STD = [0.5, 0.45, 0.4], [0.5, 0.4, 0.3]
NAMES = ["boxes", "scores", "labels"]
random = np.random.RandomState(0)


def scene():
    image = Image.new("RGB", (WIDTH, HEIGHT), (random.randint(256),) * 3)
    boxes, labels = [], random.randint(1, CLASSES, 3)
    for n, label in enumerate(labels):
        width, height = random.randint(24, 50, 2)
        x, y = n * 53 + random.randint(54 - width), random.randint(HEIGHT - height)
        boxes.append([x, y, x + width, y + height])
        ImageDraw.Draw(image).rectangle(boxes[-1], COLOURS[label - 1])
    return image, {"boxes": torch.tensor(boxes).float(), "labels": torch.tensor(labels)}


def as_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        block = partial(Conv2dNormActivation, stride=2, activation_layer=nn.ReLU6)
        self.stem = nn.Sequential(block(3, 8), block(8, 16), block(16, 24), block(24, 32))
        self.extra = block(32, 32)

    def forward(self, x):
        return {"0": (x := self.stem(x)), "1": self.extra(x)}


def train():
    anchors = DefaultBoxGenerator([[2], [2, 3]], scales=[0.3, 0.5, 0.8])
    head = SSDLiteHead([32, 32], anchors.num_anchors_per_location(), CLASSES, nn.BatchNorm2d)
    settings = {"nms_thresh": 0.5, "score_thresh": 0.02, "topk_candidates": 50}
    model = detection.ssd.SSD(
        Backbone(), anchors, (WIDTH, HEIGHT), CLASSES, MEAN, STD, head, **settings
    )
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(STEPS):
        images, targets = zip(*(scene() for _ in range(8)), strict=True)
        optimizer.zero_grad()
        sum(model([*map(as_tensor, images)], targets).values()).backward()
        optimizer.step()
        if step == STEPS - 60:
            stale = copy.deepcopy(model)
    return model.eval(), stale.eval()


class Wrapped(nn.Module):
    def __init__(self, model, forward):
        super().__init__()
        self.model, self.function = model, forward

    def forward(self, images):
        return self.function(self.model, images)


def raw_heads(model, x):
    return tuple(model.head([*model.backbone(x).values()]).values())


def filtered(model, x):
    found = model(x)[0]
    return tuple(found[name][found["scores"] > 0.25] for name in NAMES)


def counted_in_python(model, x):
    found = model(x)[0]
    count = int((found["scores"] > 0.5).sum())
    return tuple(found[name][:count] for name in NAMES)


def edited(model, **changes):
    model = copy.deepcopy(model)
    for path, value in changes.items():
        *owners, name = path.split("__")
        setattr(getattr(model, owners[0]) if owners else model, name, value)
    return model


def export(model, file, example, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    options = {"dynamo": False, "opset_version": 17} | options
    torch.onnx.export(model, (example,), file, input_names=["images"], **options)


def quantize(source, file, scale, **options):
    class Images(quantization.CalibrationDataReader):
        batches = ({"images": scale(as_tensor(scene()[0])[None]).numpy()} for _ in range(32))

        def get_next(self):
            return next(self.batches, None)

    file.parent.mkdir(exist_ok=True)
    quantization.quantize_static(source, file, Images(), per_channel=True, **options)


def main(out):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model, stale = train()
    (out / "images").mkdir(parents=True)
    for n in range(24):
        scene()[0].resize((2 * WIDTH, 3 * HEIGHT)).save(out / "images" / f"{n}.png")
    x, good, bad = as_tensor(scene()[0])[None], out / "healthy", out / "faulty"
    export(model, good / "model.onnx", x, output_names=NAMES)
    export(model, good / "listed.onnx", [x[0]])
    export(model, good / "two_images.onnx", x.repeat(2, 1, 1, 1))
    export(model, good / "any_size.onnx", x, dynamic_axes={"images": {2: "height", 3: "width"}})
    export(model, good / "opset_11.onnx", x, opset_version=11)
    export(Wrapped(model, filtered).eval(), good / "filtered.onnx", x, output_names=NAMES)
    heads = Wrapped(model, raw_heads).eval()
    export(heads, good / "heads.onnx", x, output_names=["loc", "conf"])
    export(heads, good / "heads_dynamo.onnx", x, dynamo=True, opset_version=None)
    convolutions = {"op_types_to_quantize": ["Conv"], "reduce_range": True}
    quantize(good / "model.onnx", good / "int8.onnx", lambda x: x, **convolutions)
    quantize(good / "model.onnx", bad / "calibration.onnx", lambda x: 255 * x, **convolutions)
    export(model, out / "larger_input.onnx", torch.rand(1, 3, 240, 320))
    imagenet = {"transform__image_mean": [0.485, 0.456, 0.406], "transform__image_std": [0.229] * 3}
    for name, faulty in {
        "stale": stale,
        "imagenet": edited(model, **imagenet),
        "anchors": edited(model, anchor_generator=DefaultBoxGenerator([[2], [2, 3]])),
        "box_weights": edited(model, box_coder__weights=(1.0, 1.0, 1.0, 1.0)),
        "cap": edited(model, detections_per_img=1),
        "threshold": edited(model, score_thresh=0.999),
        "bgr": Wrapped(model, lambda model, x: model(x.flip(1))),
        "counted": Wrapped(model, counted_in_python),
    }.items():
        export(faulty.eval(), bad / f"{name}.onnx", x * (name != "counted"))
    training = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    export(copy.deepcopy(heads), bad / "training.onnx", x, **training)
    torch.save(model.state_dict(), good / "weights.pth")

    # torchvision's own model, untrained. Its batch norm must settle, or it ignores the image.
    lite = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)
    for layer in (layer for layer in lite.modules() if isinstance(layer, nn.BatchNorm2d)):
        layer.momentum = 1.0
    with torch.no_grad():
        images, targets = zip(*(scene() for _ in range(8)), strict=True)
        lite([*map(as_tensor, images)], targets)
    x = torch.rand(1, 3, 320, 320)
    export(lite.eval(), out / "ssdlite320" / "model.onnx", x)
    export(
        Wrapped(lite, raw_heads).eval(),
        out / "ssdlite320" / "heads.onnx",
        x,
        output_names=["loc", "conf"],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
