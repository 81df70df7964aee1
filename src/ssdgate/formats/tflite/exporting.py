"""A new TFLite file: a source's network in some precision, and the post-processing operator."""

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.formats.detector import Precision
from ssdgate.formats.export_job import STAMP, ExportJob
from ssdgate.formats.tflite.describing import inherit
from ssdgate.formats.tflite.draft import PORTS, Draft
from ssdgate.formats.tflite.file import POSTPROCESS
from ssdgate.formats.tflite.network import network_of
from ssdgate.formats.tflite.patching import fit_slots, set_coder
from ssdgate.formats.tflite.ranges import set_ranges

_HYBRID_VERSIONS = {"CONV_2D": 5, "DEPTHWISE_CONV_2D": 6}
_WORTH_QUANTIZING = 1024  # weights, as in TensorFlow's converter


def export(job: ExportJob) -> None:
    form, takes = job.form, _in_float(job)
    roles = form.roles or [*PORTS]
    if form.layout != "NHWC" or {*roles} not in ({*PORTS}, {"encodings", "scores"}):
        raise CannotError("A new TFLite file would have other inputs or outputs. Export it again.")
    draft = network_of(job.source, takes, form.channels, logits=form.logits)
    if form.precision is Precision.INT8:
        from ssdgate.formats.tensorflow.private import quantized  # imports TensorFlow

        draft = Draft(quantized(draft.pack(), [*job.calibration(takes, form.channels, "NHWC")]))
        draft.model.signatureDefs = None
    elif form.precision is not Precision.FLOAT32:
        _shrink_weights(draft, form.precision)
    _set_input_type(draft, form.dtype, takes)
    outputs = dict(zip(("encodings", "scores"), draft.main.outputs, strict=True))
    outputs = _postprocessed(draft, job) if "count" in roles else outputs
    draft.main.outputs = [outputs[role] for role in roles]
    _set_output_types(draft, job)
    if "count" in roles:
        fit_slots(draft)
    if job.replaces:
        _take_over(draft, Draft(job.replaces.read_bytes()))
    draft.model.description = STAMP
    job.output.write_bytes(draft.pack())


def _in_float(job: ExportJob) -> Scaling:
    """What its input stands for. One 8-bit range cannot hold a mean for each channel."""
    trained, fed = job.source.network_scaling, job.form.scaling
    if "int" not in job.form.dtype or fed not in (None, PIXELS):
        return fed or trained
    return trained if len({*trained.mean}) == len({*trained.std}) == 1 else PIXELS


def _shrink_weights(draft: Draft, precision: Precision) -> None:
    for operator in draft.operators(*_HYBRID_VERSIONS):
        weights, name = draft.value(operator.inputs[1]), f"weights_{operator.inputs[1]}"
        if weights is not None and precision is Precision.FLOAT16:
            halves = draft.add_constant(name, weights.astype(np.float16))
            operator.inputs[1] = draft.add_like(halves)
            worker_scaling = draft.operator("DEQUANTIZE", [halves], operator.inputs[1:2], version=3)
            draft.main.operators.insert(0, worker_scaling)
        elif weights is not None and weights.size >= _WORTH_QUANTIZING:
            axis = 3 * (draft.kind(operator) == "DEPTHWISE_CONV_2D")
            largest = np.abs(weights).max(axis=tuple({0, 1, 2, 3} - {axis}))
            scale = np.maximum(largest, 1e-8) / 127
            operator.inputs[1] = draft.add_codes(name, weights, "int8", scale, axis=axis)
            draft.set_version(operator, _HYBRID_VERSIONS[draft.kind(operator)])


def _set_input_type(draft: Draft, dtype: str, takes: Scaling) -> None:
    (old,) = draft.main.inputs
    if dtype == "float32":
        return
    new = draft.main.inputs[0] = draft.add_like(old, dtype)
    draft.set_span(new, takes.value_range)
    first = next(op for op in draft.main.operators if old in op.inputs)
    if draft.kind(first) == "QUANTIZE":
        first.inputs = [new]
        set_ranges(
            draft, {first.outputs[0]: takes.value_range}
        )  # the same steps, so that it only shifts
    else:
        version = 1 + (dtype == "int8")
        draft.main.operators.insert(0, draft.operator("DEQUANTIZE", [new], [old], version=version))


def _postprocessed(draft: Draft, job: ExportJob) -> dict[str, int]:
    (coder, classes), nms = job.decoding(), job.nms
    ports = [draft.add_tensor(f"{POSTPROCESS}:{n}".removesuffix(":0"), []) for n in range(4)]
    draft.main.operators.append(draft.operator(POSTPROCESS, [*draft.main.outputs, -1], ports))
    draft.set_options(
        num_classes=classes,
        use_regular_nms=nms.per_class,
        nms_iou_threshold=float(nms.iou),
        nms_score_threshold=float(nms.score_threshold),
        max_detections=nms.max_detections or 100,
        detections_per_class=nms.max_per_class or nms.max_detections or 100,
        max_classes_per_detection=1,
    )
    set_coder(draft, coder)
    return dict(zip(PORTS, ports, strict=True))


def _set_output_types(draft: Draft, job: ExportJob) -> None:
    for position, (_, wanted) in enumerate(job.form.outputs):
        if wanted.value_range:
            result = draft.main.outputs[position]
            quantized = draft.main.outputs[position] = draft.add_like(result, wanted.dtype)
            maker = draft.producer(result)
            inner = maker.inputs[0] if draft.kind(maker) == "DEQUANTIZE" else None
            draft.set_span(quantized, wanted.value_range if inner is None else _span(draft, inner))
            draft.main.operators.append(draft.operator("QUANTIZE", [result], [quantized]))


def _span(draft: Draft, tensor: int) -> tuple[float, float]:
    stored = draft.tensors[tensor].quantization
    scale, zero = float(stored.scale[0]), int(stored.zeroPoint[0])
    return (-128 - zero) * scale, (127 - zero) * scale


def _take_over(draft: Draft, old: Draft) -> None:
    """The names, signature and metadata by which applications know the old file."""
    ends = [[*graph.inputs, *graph.outputs] for graph in (old.main, draft.main)]
    now = dict(zip(*ends, strict=True))
    for before, after in now.items():
        draft.tensors[after].name = old.tensors[before].name
    for signature in (old.model.signatureDefs or ())[:1]:
        for entry in (*signature.inputs, *signature.outputs):
            entry.tensorIndex = now[entry.tensorIndex]
        draft.model.signatureDefs = [signature]
    inherit(draft, old)
