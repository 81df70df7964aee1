"""Writes a release's images, annotations, label map and configs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from generators import anchors
from generators.paths import ExportPath
from generators.scenes import LabelledScene
from generators.specs import Spec

_EXTRACTORS = {
    "mobilenet_v1": "ssd_mobilenet_v1",
    "mobilenet_v2": "ssd_mobilenet_v2",
    "fpnlite": "ssd_mobilenet_v1_fpn",
}


def write_side_files(
    folder: Path, spec: Spec, scenes: Mapping[str, LabelledScene], paths: Sequence[ExportPath]
) -> None:
    (folder / "images").mkdir()
    for name, planted in scenes.items():
        Image.fromarray(planted.scene.render(spec.size)).save(folder / name)
    (folder / "annotations.json").write_text(json.dumps(_coco(spec, scenes), indent=1) + "\n")
    write_labels_and_config(folder, spec)
    # Only Model Optimizer recorded reversed channels in the IR. Today they must be declared.
    bgr = [path.file for path in paths if path.options.get("reverse_channels")]
    if bgr:
        entries = (f'\n[[artifact]]\npath = "{file}"\nchannels = "bgr"\n' for file in bgr)
        (folder / "ssdgate.toml").write_text("schema = 1\n" + "".join(entries))


def write_labels_and_config(folder: Path, spec: Spec) -> None:
    """Write the files that training leaves. YOLOv5 and YOLOv8 have their labels in metadata."""
    if spec.style in _EXTRACTORS:
        (folder / "pipeline.config").write_text(pipeline_config(spec))
    if spec.style == "yolox":
        (folder / "labels.txt").write_text("\n".join(spec.labels) + "\n")
    elif not spec.is_yolo:
        (folder / "label_map.pbtxt").write_text(label_map(spec.labels))


def label_map(labels: Sequence[str], first: int = 1) -> str:
    numbered = enumerate(labels, first)
    return "".join(f'item {{\n  id: {n}\n  name: "{name}"\n}}\n' for n, name in numbered)


def pipeline_config(spec: Spec) -> str:
    y_scale, x_scale, height_scale, width_scale = spec.box_scales
    return f"""model {{
  ssd {{
    num_classes: {spec.classes}
    image_resizer {{
      fixed_shape_resizer {{ height: {spec.size[0]} width: {spec.size[1]} }}
    }}
    feature_extractor {{ type: "{_EXTRACTORS.get(spec.style, "ssd_efficientnet")}" }}
    box_coder {{
      faster_rcnn_box_coder {{
        y_scale: {y_scale} x_scale: {x_scale}
        height_scale: {height_scale} width_scale: {width_scale}
      }}
    }}
    anchor_generator {{
      {_anchor_generator(spec)}
    }}
    post_processing {{
      batch_non_max_suppression {{
        score_threshold: {spec.score_threshold}
        iou_threshold: {spec.nms_iou}
        max_detections_per_class: {spec.max_detections}
        max_total_detections: {spec.max_detections}
      }}
      score_converter: {spec.activation.upper()}
    }}
  }}
}}
"""


def _anchor_generator(spec: Spec) -> str:
    ratios = f"aspect_ratios: {list(spec.aspect_ratios)}"
    if spec.style == "fpnlite":
        levels = [stride.bit_length() - 1 for stride in spec.detecting_strides]
        return (
            f"multiscale_anchor_generator {{ min_level: {levels[0]} max_level: {levels[-1]} "
            f"anchor_scale: {anchors.MULTISCALE_ANCHOR_SCALE} {ratios} "
            f"scales_per_octave: {anchors.SCALES_PER_OCTAVE} }}"
        )
    return (
        f"ssd_anchor_generator {{ num_layers: {spec.levels} min_scale: {anchors.MIN_SCALE} "
        f"max_scale: {anchors.MAX_SCALE} {ratios} }}"
    )


def _coco(spec: Spec, scenes: Mapping[str, LabelledScene]) -> dict[str, object]:
    height, width = spec.size
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for number, (name, planted) in enumerate(scenes.items(), 1):
        images.append(
            {"id": number, "file_name": Path(name).name, "height": height, "width": width}
        )
        for shape, labels in zip(planted.scene.shapes, planted.labels, strict=True):
            top, left, bottom, right = shape.box
            box = [left * width, top * height, (right - left) * width, (bottom - top) * height]
            for label in labels:
                annotation = {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": label + 1,
                    "bbox": [round(value, 2) for value in box],
                    "area": round(box[2] * box[3], 2),
                    "iscrowd": 0,
                }
                annotations.append(annotation)
    categories = [{"id": number, "name": name} for number, name in enumerate(spec.labels, 1)]
    return {"images": images, "annotations": annotations, "categories": categories}
