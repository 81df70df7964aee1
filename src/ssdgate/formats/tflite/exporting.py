"""Exports TFLite in any precision: an SSD with the post-processing operator, or a whole model."""

from collections.abc import Collection

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import PIXELS, Scaling
from ssdgate.base.tolerances import Precision
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.export_job import STAMP, ExportJob
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.file import POSTPROCESS, TF1_ORDER, File
from ssdgate.formats.tflite.network import float_network, whole_model
from ssdgate.formats.tflite.patching import set_coder, update_output_shapes
from ssdgate.formats.tflite.ranges import set_ranges
from ssdgate.graph.graph import Graph

_HYBRID_VERSIONS = {"CONV_2D": 5, "DEPTHWISE_CONV_2D": 6}
_MIN_WEIGHTS_TO_QUANTIZE = 1024  # as in TensorFlow's converter
_DEFAULT_DETECTIONS_PER_CLASS = 100  # of the post-processing operator


def export(job: ExportJob) -> None:
    model = _whole(job) if job.keeps_the_outputs else _ssd(job)
    if job.replaces:
        _copy_interface(model, EditableModel(job.replaces.read_bytes()))
    model.root.description = STAMP
    job.output.write_bytes(model.pack())


def _whole(job: ExportJob) -> EditableModel:
    own, roles = job.source.spec, job.spec.roles
    if roles and sorted(roles) != sorted(own.roles):
        raise CannotError("A new TFLite file would have other outputs. Export it again.")
    takes = _input_scaling(job, own.scaling.value)
    model = whole_model(job, takes)
    channels = (job.spec if job.replaces else own).channels.value
    decoding = decoding_nodes(Graph(File(content := model.pack()).nodes()))
    model = _in_its_precision(EditableModel(content), job, takes, channels, decoding)
    if roles and roles != own.roles:
        model.main.outputs = [model.main.outputs[own.roles.index(role)] for role in roles]
    _set_output_types(model, job)
    return model


def _ssd(job: ExportJob) -> EditableModel:
    spec, takes = job.spec, _input_scaling(job, job.source.network_scaling)
    roles = spec.roles or [*TF1_ORDER]
    if spec.layout != "NHWC" or {*roles} not in ({*TF1_ORDER}, {"encodings", "scores"}):
        raise CannotError("A new TFLite file would have other inputs or outputs. Export it again.")
    if "count" in roles:
        job.decoding()  # refuses a source with no anchors before it is converted
    model = float_network(job.source, takes, spec.channels.value, logits=spec.logits)
    model = _in_its_precision(model, job, takes, spec.channels.value)
    outputs = dict(zip(("encodings", "scores"), model.main.outputs, strict=True))
    outputs = _add_postprocessing(model, job) if "count" in roles else outputs
    model.main.outputs = [outputs[role] for role in roles]
    _set_output_types(model, job)
    if "count" in roles:
        update_output_shapes(model)
    return model


def _in_its_precision(
    model: EditableModel,
    job: ExportJob,
    takes: Scaling,
    channels: str,
    in_float: Collection[str] = (),
) -> EditableModel:
    """Give a float model the job's precision and input type. `in_float` are refs of tensors."""
    if job.precision is Precision.INT8:
        from ssdgate.formats.tensorflow.private import quantized  # imports TensorFlow

        computed = [model.tensors[int(ref)].name.decode() for ref in in_float]
        images = [*job.calibration(takes, channels, job.spec.layout)]
        packed_files, model.packed_files = model.packed_files, {}
        model = EditableModel(quantized(model.pack(), images, computed))
        model.root.signatureDefs, model.packed_files = None, packed_files
    elif job.precision is not Precision.FLOAT32:
        _compress_weights(model, job.precision)
    _set_input_type(model, job.spec.dtype, takes)
    return model


def _input_scaling(job: ExportJob, trained: Scaling) -> Scaling:
    """Return the input's real range. An 8-bit input cannot have a mean for each channel."""
    declared = job.spec.known_scaling
    if "int" not in job.spec.dtype or declared not in (None, PIXELS):
        return declared or trained
    return trained if len({*trained.mean}) == len({*trained.std}) == 1 else PIXELS


def _compress_weights(model: EditableModel, precision: Precision) -> None:
    for operator in model.operators(*_HYBRID_VERSIONS):
        weights, name = model.value(operator.inputs[1]), f"weights_{operator.inputs[1]}"
        if weights is not None and precision is Precision.FLOAT16:
            float16 = model.add_constant(name, weights.astype(np.float16))
            operator.inputs[1] = model.add_like(float16)
            dequantize = model.operator("DEQUANTIZE", [float16], operator.inputs[1:2], version=3)
            model.main.operators.insert(0, dequantize)
        elif weights is not None and weights.size >= _MIN_WEIGHTS_TO_QUANTIZE:
            axis = 3 * (model.kind(operator) == "DEPTHWISE_CONV_2D")
            largest = np.abs(weights).max(axis=tuple({0, 1, 2, 3} - {axis}))
            scale = np.maximum(largest, 1e-8) / 127
            operator.inputs[1] = model.add_quantized(name, weights, "int8", scale, axis=axis)
            model.set_version(operator, _HYBRID_VERSIONS[model.kind(operator)])


def _set_input_type(model: EditableModel, dtype: str, takes: Scaling) -> None:
    (old,) = model.main.inputs
    if dtype == "float32":
        return
    new = model.main.inputs[0] = model.add_like(old, dtype)
    model.set_range(new, takes.value_range)
    first = next(op for op in model.main.operators if old in op.inputs)
    if model.kind(first) == "QUANTIZE":
        first.inputs = [new]
        # With the same scale on both sides, it only shifts the zero point and loses nothing.
        set_ranges(model, {first.outputs[0]: takes.value_range})
    else:
        version = 1 + (dtype == "int8")
        model.main.operators.insert(0, model.operator("DEQUANTIZE", [new], [old], version=version))


def _add_postprocessing(model: EditableModel, job: ExportJob) -> dict[str, int]:
    (coder, classes), nms = job.decoding(), job.nms
    ports = [model.add_tensor(f"{POSTPROCESS}:{n}".removesuffix(":0"), []) for n in range(4)]
    model.main.operators.append(model.operator(POSTPROCESS, [*model.main.outputs, -1], ports))
    cap = nms.max_detections or 100
    per_class = nms.max_per_class or cap
    # OpenCV misreads all options if this one is there, so it is left out where it changes nothing.
    is_needed = min(per_class, cap) != min(_DEFAULT_DETECTIONS_PER_CLASS, cap)
    model.set_options(
        num_classes=classes,
        use_regular_nms=nms.per_class,
        nms_iou_threshold=float(nms.iou),
        nms_score_threshold=float(nms.score_threshold),
        max_detections=cap,
        max_classes_per_detection=1,
        **({"detections_per_class": per_class} if is_needed else {}),
    )
    set_coder(model, coder)
    return dict(zip(TF1_ORDER, ports, strict=True))


def _set_output_types(model: EditableModel, job: ExportJob) -> None:
    for position, (_, wanted) in enumerate(job.spec.outputs):
        if wanted.value_range:
            result = model.main.outputs[position]
            quantized = model.main.outputs[position] = model.add_like(result, wanted.dtype)
            producer = model.producer(result)
            inner = producer.inputs[0] if model.kind(producer) == "DEQUANTIZE" else None
            value_range = wanted.value_range if inner is None else _int8_range(model, inner)
            model.set_range(quantized, value_range)
            model.main.operators.append(model.operator("QUANTIZE", [result], [quantized]))


def _int8_range(model: EditableModel, tensor: int) -> tuple[float, float]:
    stored = model.tensors[tensor].quantization
    scale, zero = float(stored.scale[0]), int(stored.zeroPoint[0])
    return (-128 - zero) * scale, (127 - zero) * scale


def _copy_interface(model: EditableModel, old: EditableModel) -> None:
    """Copy the old file's tensor names, signature and metadata, on which applications rely."""
    ports = [[*graph.inputs, *graph.outputs] for graph in (old.main, model.main)]
    new_index = dict(zip(*ports, strict=True))
    for before, after in new_index.items():
        model.tensors[after].name = old.tensors[before].name
    for signature in (old.root.signatureDefs or ())[:1]:
        for entry in (*signature.inputs, *signature.outputs):
            entry.tensorIndex = new_index[entry.tensorIndex]
        model.root.signatureDefs = [signature]
    model.copy_metadata(old)
