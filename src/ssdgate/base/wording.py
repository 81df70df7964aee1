"""Helpers for messages, and the default wording of remedies.

Remedies use the terms of the Object Detection API. A format may reword them for its own tools.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import assert_never

from msgspec.structs import asdict

from ssdgate.base import remedies as r
from ssdgate.base.scaling import SIGNED_UNIT, UNIT, Scaling

CONFIG_NAME = "ssdgate.toml"
BRING_IMAGES = "Give --images a folder of 30 or more images in which the model finds objects."
LEAVE_IT_OUT = f"To leave it out, list it under `exclude` in {CONFIG_NAME}."
CALIBRATE_WITH = "Calibrate on varied images, each normalized as (pixel - {}) / {}."

_BOX_UNITS = {"shares": "normalized to 0..1", "pixels": "pixels of the input"}
_CORNERS = {"yxyx": "ymin, xmin, ymax, xmax", "xyxy": "xmin, ymin, xmax, ymax"}
_RECALIBRATE = {
    "wrong-range": CALIBRATE_WITH,
    "default-ranges": "Drop --default_ranges_min and --default_ranges_max. Calibrate with "
    "converter.representative_dataset, or use quantization-aware training.",
    "few-images": "Calibrate on more, and more varied, images.",
    "atypical-images": "Calibrate on 100 or more images that resemble the application's and "
    "contain the objects to detect.",
}
_NMS = {
    "per_class": "To keep them, export with --use_regular_nms=true (TF2: --ssd_use_regular_nms).",
    "iou": "Export with iou_threshold: {:.2g} in pipeline.config.",
    "score_threshold": "Export with score_threshold: {:.2g} in pipeline.config, and filter by "
    "score in the application.",
    "cap": "Export with max_total_detections: {} in pipeline.config.",
    "class_cap": "Export with max_detections_per_class: {} in pipeline.config.",
    "top_k": "Set top_k of DetectionOutput to {}: that many candidates of each class enter NMS.",
}


def printable(words: object) -> str:
    """Escape control characters, so that a user's text cannot act on a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(words))


def command_line(command: str, paths: Sequence[Path], *more: str, **options: object) -> str:
    """Return an ssdgate command line, quoted for this system's shell."""
    words = [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
    words += [f"--{name}={value}" for name, value in options.items() if value]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["ssdgate", command, *words, *more])


def listed(numbers: tuple[float, ...]) -> str:
    return ", ".join(f"{number:.3g}" for number in numbers)


def named_classes(classes: Sequence[int], names: Mapping[int, str], most: int = 6) -> str:
    shown = ", ".join(names.get(number, f"class {number + 1}") for number in classes[:most])
    return shown + (f" and {len(classes) - most} more" if len(classes) > most else "")


def worded(remedy: r.Remedy) -> str:
    """Return the sentence that tells a user to apply this remedy."""
    match remedy:
        case r.Recalibrate(instead_of, scaling):
            words = _RECALIBRATE[instead_of]
            return words.format(*scaling.written) + _converter_flags(scaling) if scaling else words
        case r.KeepInFloat():
            return (
                "Calibrate without outliers, use quantization-aware training, or leave that layer "
                "in float."
            )
        case r.QuantizePerChannel():
            return "Quantize weights per channel, or use quantization-aware training."
        case r.DecodeInFloat():
            return (
                "Leave the operators after its last convolutions in float, or return boxes and "
                "scores as two outputs, or normalize the boxes to 0..1 before they are joined."
            )
        case r.SetNms(option, value):
            return _NMS[option].format(value)
        case r.SetBoxScales(scales):
            names = "y_scale, x_scale, height_scale and width_scale"
            return f"Export it with {names} of {listed(scales)}."
        case r.SetScoreConverter(converter):
            if converter is None:
                return "Export it with the score_converter that training used: SIGMOID or SOFTMAX."
            return f"Export it with score_converter: {converter.upper()}, and apply that only once."
        case r.SetInputSize((height, width)):
            return f"Export it with the input shape 1,{height},{width},3: height comes first."
        case r.UseAnchorsOf():
            return "Export it with the anchor_generator of the pipeline.config that training used."
        case r.UseWeightsOf():
            return (
                "Export every format from one checkpoint: give each exporter the same "
                "--trained_checkpoint_prefix (TF2: --trained_checkpoint_dir)."
            )
        case r.UseFile(file):
            return f"Use {file}."
        case r.Rename(suffix):
            return f"Change its extension to {suffix}."
        case r.ReverseChannels():
            return "Reverse the channels in one place only."
        case r.Rescale(takes, should_take):
            if takes not in (SIGNED_UNIT.inverse, UNIT.inverse):
                return f"Export it to take {should_take}."
            return (
                "It normalizes twice. Convert it without --mean_values and --scale_values (or "
                "mean() and scale()): the graph does that itself."
            )
        case r.WriteMetadata(scaling, _, box_index, threshold):
            if threshold is not None:
                return (
                    f"Rewrite its metadata with a global_score_threshold of {threshold:.2g}, "
                    "and filter by score in the application."
                )
            if box_index:
                return f"Rewrite its metadata with the bounding box index {list(box_index)}."
            if scaling is None:
                return "Rewrite its metadata with tflite-support 0.3 or later."
            mean, std = scaling.written
            return f"Rewrite its metadata with input_norm_mean {mean} and input_norm_std {std}."
        case r.DropAttributes():
            return "Delete those attributes, which all have their default values."
        case r.UpgradeRuntime(runtime, version):
            return f"Load it with {runtime} {version} or later."
        case r.AvoidFastKernels():
            return "Turn off the runtime's optimized kernels, or use another version of it."
        case r.ExportForInference():
            return "Export it for inference, with training=False."
        case r.NameOutputs(names):
            return f"Name its outputs {', '.join(names)}, in that order."
        case r.NumberLabelsFromOne():
            return "Number the ids from 1."
        case r.UpsampleByResize():
            return (
                'Upsample with tf.image.resize(method="nearest"). For a feature pyramid of the '
                "Object Detection API, that is use_native_resize_op."
            )
        case r.Declare():
            return f"If your application does so, {declaring(remedy)}."
        case r.ChangeApplication(reads_count=True):
            return f"{changing_the_application(remedy)}."
        case r.ChangeApplication():
            return f"{changing_the_application(remedy)}, and {declaring(remedy)}."
    assert_never(remedy)


def _converter_flags(scaling: Scaling) -> str:
    """Return advice on tflite_convert's flags, which take one whole mean for all channels."""
    if len({*scaling.mean}) > 1 or len({*scaling.std}) > 1:
        return ""
    return (
        " For a quantization-aware graph, give tflite_convert --enable_v1_converter "
        f"--mean_values={round(scaling.mean[0])} --std_dev_values={scaling.std[0]:.4g}."
    )


def declaring(keys: r.Keys) -> str:
    """Return the clause that tells a user to put these keys in the config."""
    given = {key: value for key, value in asdict(keys).items() if value is not None}
    if keys.box_units == "shares":
        given["box_units"] = "normalized"
    lines = [f"{key} = {json.dumps(value)}" for key, value in given.items() if key != "scaling"]
    if keys.scaling:
        lines += ["mean = {} and std = {}".format(*keys.scaling.written)]
    return f"declare {', '.join(lines)} in {CONFIG_NAME}"


def changing_the_application(keys: r.Keys) -> str:
    """Return the clause that tells a user to make the application do what these keys say."""
    if keys.reads_count:
        return "Make the application read only the first `count` rows: scores[0, :int(count[0])]"
    outputs = enumerate(keys.outputs or ())
    roles = (f"{role} = outputs[{n}]" for n, role in outputs if role != "other")
    image = " in ".join(map(str, filter(None, [(keys.channels or "").upper(), keys.scaling])))
    steps = (
        image and f"pass the image as {image}",
        keys.resize and f"resize by {keys.resize}, as training did",
        keys.outputs and f"take {', '.join(roles)}",
        keys.box_order and f"read {_CORNERS[keys.box_order]}",
        keys.box_units and f"read boxes as {_BOX_UNITS[keys.box_units]}",
        keys.class_base is not None and f"count classes from {keys.class_base}",
    )
    return "Make the application " + " and ".join(s for s in steps if isinstance(s, str) and s)


def is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 image" or "2 images"."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x", "ch")) else "s"
    return f"{count} {noun}{ending}"
