"""What stands in the Edge TPU compiler's way, by the requirements that Coral publishes."""

from collections import Counter
from collections.abc import Iterator

from ssdgate.base.findings import Cause, Judgement, fails, passes
from ssdgate.formats.backend import Artifact
from ssdgate.formats.detector import Precision
from ssdgate.formats.graph import Graph, Op, Tensor
from ssdgate.formats.tflite.file import EDGE_TPU, File, vector

_CALIBRATE = (
    "converter.optimizations = [tf.lite.Optimize.DEFAULT], converter.representative_dataset and "
    "converter.inference_input_type = tf.uint8"
)


def for_the_edge_tpu(artifact: Artifact, _: object) -> Judgement:
    obstacles = list(_in_tflite(artifact) if artifact.format == "tflite" else _in_graph(artifact))
    if not obstacles:
        return passes("Its network is in 8 bits with fixed shapes, as the Edge TPU compiler needs.")
    message, fix = (" ".join(part) for part in zip(*obstacles, strict=True))
    return fails(message, fix, Cause.NOT_EDGETPU_READY)


def _in_graph(artifact: Artifact) -> Iterator[tuple[str, str]]:
    aware = artifact.detector and artifact.detector.precision is Precision.INT8
    how = "--inference_type=QUANTIZED_UINT8" if aware else _CALIBRATE
    yield (
        "The Edge TPU compiler takes only a fully quantized .tflite file.",
        f"Export the checkpoint for TFLite, and convert it with {how}.",
    )


def _in_tflite(artifact: Artifact) -> Iterator[tuple[str, str]]:
    file = File(artifact.path.read_bytes())
    if EDGE_TPU in file.names:
        yield "It is compiled for the Edge TPU already.", "Run it as it is, with libedgetpu."
        return
    graph = Graph(file.nodes())
    # All after the last convolution may stay on the CPU, as post-processing does.
    network = {node.name for conv in graph.find(Op.CONV) for node in graph.ancestors(conv.name)}
    computed = [
        (name, file.tensors[index])
        for name, operator in file.operators
        for index in vector(operator, "Outputs")[:1]
        if str(index) in network
    ]
    for kind in ("float", "int16"):
        if wide := Counter(name for name, tensor in computed if tensor.dtype.startswith(kind)):
            counts = ", ".join(f"{count} {name}" for name, count in wide.most_common(5))
            yield f"Its network computes in {kind} ({counts}).", f"Convert it with {_CALIBRATE}."
    if batched := next((t for _, t in computed if max(_ahead_of_the_last_three(t)) > 1), None):
        yield (
            f"Only the last three sides may exceed 1, and {batched.label} is {batched.shape}.",
            "Convert it with a batch of 1.",
        )
    unsized = (t for t in file.tensors if t.ref in network and t.shape and None in t.shape[1:])
    if (tensor := next(unsized, None)) or "SHAPE" in file.names:
        yield (
            f"It has dynamic shapes ({tensor.label if tensor else 'a SHAPE operator'}).",
            "Convert it with a fixed input shape, and a batch of 1.",
        )


def _ahead_of_the_last_three(tensor: Tensor) -> list[int]:
    return [1, *(side or 1 for side in (tensor.shape or ())[:-3])]
