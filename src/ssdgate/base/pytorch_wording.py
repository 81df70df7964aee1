"""The wording of remedies for models that were exported from PyTorch, to any format."""

import json

from ssdgate.base import remedies as r
from ssdgate.base.scaling import UNIT, Scaling
from ssdgate.base.wording import CALIBRATE_WITH, listed

_NMS = {
    "per_class": "To keep them, use torchvision.ops.batched_nms with the labels, not nms.",
    "iou": "Export with model.nms_thresh = {:.2g}.",
    "score_threshold": "Export with model.score_thresh = {:.2g}, and filter by score in the "
    "application.",
    "cap": "Export with model.detections_per_img = {}, and do not slice the outputs with a "
    "Python number, because tracing turns it into a constant.",
    "class_cap": "Let NMS keep {} detections of each class.",
    "top_k": "Export with model.topk_candidates = {}.",
}


def for_pytorch(remedy: r.Remedy) -> str | None:
    """Return the remedy in PyTorch's terms, or None if the format's own wording applies."""
    match remedy:
        case r.SetNms(option, value):
            return _NMS[option].format(value)
        case r.Recalibrate("wrong-range", Scaling() as scaling):
            return CALIBRATE_WITH.format(*scaling.written)
        case r.Recalibrate("default-ranges"):
            return "Calibrate it on images, or use quantization-aware training."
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
            return "Export every format from one checkpoint: give load_state_dict the same file."
        case r.ReverseChannels():
            return "Do not reverse the channels in the model: torchvision trains on RGB."
        case r.Rescale(should_take=should_take) if should_take == UNIT:
            return (
                "Normalize once. torchvision's SSD does it itself: give it training's image_mean "
                "and image_std, and do not put a Normalize before it."
            )
        case r.Rescale(should_take=should_take):
            return f"Export it to take {should_take}."
        case r.ExportForInference():
            return "Call model.eval(), and do not pass `training` to torch.onnx.export."
        case r.NameOutputs(names):
            return f"Export with output_names={json.dumps(names)}."
    return None
