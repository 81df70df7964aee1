"""Checks a model against Coral's published requirements for the Edge TPU compiler."""

from collections import Counter
from collections.abc import Iterator

from ssdgate.base.findings import Cause, Judgement, fails, passes, warns
from ssdgate.base.remedies import UpsampleByResize
from ssdgate.base.tolerances import Precision
from ssdgate.base.wording import plural, worded
from ssdgate.formats.decoding import decoding_nodes
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.tflite.file import COMPILED_FOR, EDGE_TPU, File, vector
from ssdgate.formats.tflite.upsampling import find_upsamplings
from ssdgate.graph.graph import Graph, Op, Tensor

_CALIBRATE = (
    "converter.optimizations = [tf.lite.Optimize.DEFAULT], converter.representative_dataset and "
    "converter.inference_input_type = tf.uint8"
)
_WITHIN_THREE_DIMENSIONS = (
    "Build that layer from operators on [1, height, width, channels], and export it again."
)
# The table of supported operations at coral.ai/docs/edgetpu/models-intro, by TFLite's names.
_SUPPORTED = frozenset(
    """ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED
    L2_NORMALIZATION LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL PACK PAD PRELU QUANTIZE
    REDUCE_MAX REDUCE_MIN RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    RSQRT SLICE SOFTMAX SPACE_TO_DEPTH SPLIT SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH
    TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM""".split()  # noqa: SIM905
)


def for_the_edge_tpu(model: ModelFile, _: object) -> Judgement:
    file = File(model.path.read_bytes()) if model.format == "tflite" else None
    problems = [*_tflite_problems(file)] if file else [_wrong_format(model)]
    if file and not problems:
        return _judge_operators(file)
    messages, fixes = zip(*problems, strict=True)
    words = " ".join(fix if isinstance(fix, str) else worded(fix) for fix in fixes)
    # A patch helps only if nothing else is wrong. Otherwise the file is exported again first.
    return fails(" ".join(messages), words if fixes[1:] else fixes[0], Cause.NOT_EDGETPU_READY)


def _wrong_format(model: ModelFile) -> tuple[str, str]:
    quantized = model.detector and model.detector.precision is Precision.INT8
    how = "--inference_type=QUANTIZED_UINT8" if quantized else _CALIBRATE
    return (
        "The Edge TPU compiler takes only a fully quantized .tflite file.",
        f"Export the checkpoint for TFLite, and convert it with {how}.",
    )


def _judge_operators(file: File) -> Judgement:
    """Warn of operators that the Edge TPU lacks. The file still compiles, but runs slowly."""
    graph = Graph(file.nodes())
    unsupported = [(name, out) for name, out in _network(file, graph) if name not in _SUPPORTED]
    if not unsupported:
        return passes(
            "Its network is in 8 bits with fixed shapes, and the Edge TPU has all of its operators."
        )
    refs, convs = {tensor.ref for _, tensor in unsupported}, graph.find(Op.CONV)
    on_cpu = sum(any(node.name in refs for node in graph.ancestors(conv.name)) for conv in convs)
    counts = ", ".join(f"{n} {op}" for op, n in Counter(op for op, _ in unsupported).items())
    return warns(
        f"It has operators that Coral does not list for the Edge TPU ({counts}). By default the "
        f"compiler leaves those on the CPU with all that follows them: {on_cpu} of its "
        f"{plural(len(convs), 'convolution')}.",
        "Train it with layers that the Edge TPU has, such as ReLU6 in place of hard swish. "
        "`edgetpu_compiler -s` shows where each operator runs.",
        Cause.NOT_EDGETPU_READY,
    )


def _network(file: File, graph: Graph) -> list[tuple[str, Tensor]]:
    """Return each operator up to the last convolutions, with its first output.

    Later operators are post-processing, which may run on the CPU.
    """
    network = {node.name for conv in graph.find(Op.CONV) for node in graph.ancestors(conv.name)}
    network -= decoding_nodes(graph)
    return [
        (name, file.tensors[outputs[0]])
        for name, operator in file.operators
        if not network.isdisjoint(map(str, outputs := vector(operator, "Outputs")))
    ]


def _tflite_problems(file: File) -> Iterator[tuple[str, str | UpsampleByResize]]:
    if EDGE_TPU in file.names:
        yield "It is compiled for the Edge TPU already.", "Run it as it is, with libedgetpu."
        return
    if device := next((COMPILED_FOR[name] for name in file.names if name in COMPILED_FOR), None):
        yield f"It is compiled for {device}.", "Use the file as it was before it was compiled."
        return
    computed = _network(file, Graph(file.nodes()))
    inputs = [file.tensors[index] for index in file.inputs]
    for kind in ("float", "int16"):
        if found := Counter(name for name, tensor in computed if tensor.dtype.startswith(kind)):
            counts = ", ".join(f"{count} {name}" for name, count in found.most_common(5))
            yield f"Its network computes in {kind} ({counts}).", f"Convert it with {_CALIBRATE}."
    if wide := [(name, t) for name, t in computed if max(_leading_dimensions(t)) > 1]:
        batched = any(max(_leading_dimensions(image)) > 1 for image in inputs)
        upsampled = set() if batched else {n for u in find_upsamplings(file) for n in u.between}
        others = [(name, tensor) for name, tensor in wide if int(tensor.ref) not in upsampled]
        fix = "Convert it with a batch of 1." if batched else _WITHIN_THREE_DIMENSIONS
        name, tensor = (others or wide)[0]
        yield (
            f"Only the last three dimensions may be larger than 1, and {name} gives "
            f"{tensor.label} the shape {tensor.shape}.",
            fix if others else UpsampleByResize(),
        )
    tensors = (*inputs, *(tensor for _, tensor in computed))
    dynamic_tensors = (t for t in tensors if t.shape and None in t.shape[1:])
    if (dynamic := next(dynamic_tensors, None)) or "SHAPE" in file.names:
        yield (
            f"It has dynamic shapes ({dynamic.label if dynamic else 'a SHAPE operator'}).",
            "Convert it with a fixed input shape, and a batch of 1.",
        )


def _leading_dimensions(tensor: Tensor) -> list[int]:
    return [1, *(size or 1 for size in (tensor.shape or ())[:-3])]
