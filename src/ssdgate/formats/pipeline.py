"""The Object Detection API's pipeline.config."""

import re
from dataclasses import dataclass
from pathlib import Path

from ssdgate.formats.artifact import IMAGENET, MEAN_SUBTRACTED, SIGNED_UNIT, Scaling
from ssdgate.formats.text_proto import first_message, read_fields
from ssdgate.images.picture import Resize

# Each feature extractor normalizes in its own `preprocess`; the config only names it.
_SCALINGS = {
    "efficientnet": IMAGENET,
    "resnet": MEAN_SUBTRACTED,
    "mobilenet": SIGNED_UNIT,
    "mobiledet": SIGNED_UNIT,
    "inception": SIGNED_UNIT,
}


@dataclass(frozen=True)
class Pipeline:
    scaling: Scaling | None
    size: tuple[int, int] | None
    resize: Resize | None
    classes: int | None


def is_pipeline(head: bytes) -> bool:
    is_ssd = re.search(rb"\bssd\s*:?\s*\{", head) is not None
    return is_ssd and first_message(head) in ("model", "train_config", "eval_config")


def read_pipeline(path: Path) -> Pipeline:
    messages = dict(read_fields(path.read_text("utf-8-sig", errors="replace")))
    extractor = messages.get("model.ssd.feature_extractor", {}).get("type", "")
    classes = messages.get("model.ssd", {}).get("num_classes")
    fixed = messages.get("model.ssd.image_resizer.fixed_shape_resizer", {})
    padded = messages.get("model.ssd.image_resizer.keep_aspect_ratio_resizer", {})
    height, width = (fixed.get(side, padded.get("max_dimension")) for side in ("height", "width"))
    return Pipeline(
        scaling=next((s for family, s in _SCALINGS.items() if family in extractor), None),
        size=(int(height), int(width)) if height and width else None,
        resize="stretch" if fixed else "pad" if padded else None,
        classes=int(classes) if classes else None,
    )
