"""Remedies in the words of PyTorch and torchvision, whichever format the model went on to."""

import json

from ssdgate.base import remedies as r
from ssdgate.base.scaling import UNIT, Scaling
from ssdgate.base.wording import listed

_NMS = {
    "per_class": "To keep them, use torchvision.ops.batched_nms with the labels, not nms.",
    "iou": "Export with model.nms_thresh = {:.2g}.",
    "score_threshold": "Export with model.score_thresh = {:.2g}, and filter by score in the "
    "application.",
    "cap": "Export with model.detections_per_img = {}, and cut its outputs by no Python number: "
    "tracing freezes that.",
    "class_cap": "Let NMS keep {} detections of each class.",
    "top_k": "Export with model.topk_candidates = {}.",
}


def for_pytorch(remedy: r.Remedy) -> str | None:
    """None where the words of its format will do."""
    match remedy:
        case r.SetNms(option, value):
            return _NMS[option].format(value)
        case r.Recalibrate("wrong-range", Scaling() as scaling):
            return "Calibrate on varied images, each as (pixel - {}) / {}.".format(*scaling.written)
        case r.Recalibrate("default-ranges"):
            return "Calibrate it on images, or train quantization-aware."
        case r.SetBoxScales((y, x, height, width)):
            return f"Export with model.box_coder.weights = ({listed((x, y, width, height))})."
        case r.SetScoreConverter(converter):
            once = converter or "sigmoid or softmax"
            return f"Apply one {once} to the logits. torchvision's post-processing has its own."
        case r.SetInputSize((height, width)):
            return f"Build it with size=({width}, {height}), and trace it on 1,3,{height},{width}."
        case r.UseAnchorsOf():
            return (
                "Build it with the DefaultBoxGenerator that training used: its aspect_ratios, "
                "scales and steps are not in the state_dict."
            )
        case r.UseWeightsOf():
            return (
                "Export every format from one checkpoint: load_state_dict the same file each time."
            )
        case r.ReverseChannels():
            return "Do not reverse the channels in the model: torchvision trains on RGB."
        case r.Rescale(should_take=should_take) if should_take == UNIT:
            return (
                "Normalize once. torchvision's SSD does it itself: give it training's image_mean "
                "and image_std, and put no Normalize ahead of it."
            )
        case r.Rescale(should_take=should_take):
            return f"Export it to take {should_take}."
        case r.ExportForInference():
            return "Call model.eval(), and give torch.onnx.export no `training` argument."
        case r.NameOutputs(names):
            return f"Export with output_names={json.dumps(names)}."
    return None
