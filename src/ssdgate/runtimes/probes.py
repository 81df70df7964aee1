"""The smallest model of each format. A runtime works if it can run this."""

from collections.abc import Sequence

import flatbuffers
import numpy as np
import tflite
from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.formats.artifact import Files, Program

PROBE_IMAGE = np.ones(1, np.float32)

_PORT = '<port id="{}" precision="FP32"><dim>1</dim></port>'
_LAST_ONE_BYTE_CODE = 127


def smallest_ir(version: int = 11, opset: str = "opset1") -> str:
    first, second = _PORT.format(0), _PORT.format(1)
    return f"""<net name="probe" version="{version}"><layers>
<layer id="0" name="x" type="Parameter" version="opset1">
<data shape="1" element_type="f32"/><output>{first}</output></layer>
<layer id="1" name="y" type="Relu" version="{opset}">
<input>{first}</input><output>{second}</output></layer>
<layer id="2" name="z" type="Result" version="opset1"><input>{first}</input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>"""


def _graph(taps: Sequence[str]) -> dict[str, bytes]:
    graph = graph_pb2.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    graph.node.add(name="y", op="Relu", input=["x"]).attr["T"].type = types_pb2.DT_FLOAT
    return {"graph": graph.SerializeToString()}


def smallest_flatbuffer(*operators: tuple[int, int]) -> bytes:
    """It lists `operators`, each as its code and version, and uses none."""
    builder = flatbuffers.Builder(256)

    def tables(*offsets: int) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    def table(kind: str, **fields: int) -> int:
        getattr(tflite, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(builder, value)
        return int(builder.EndObject())

    one, first = (builder.CreateNumpyVector(np.array([n], np.int32)) for n in (1, 0))
    tensors = tables(table("Tensor", Shape=one, Name=builder.CreateString("x")))
    graph = table("SubGraph", Tensors=tensors, Inputs=first, Outputs=first, Operators=tables())
    codes = [
        table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(code, _LAST_ONE_BYTE_CODE),
            BuiltinCode=code,
            Version=version,
        )
        for code, version in operators
    ]
    model = table(
        "Model",
        Version=3,
        OperatorCodes=tables(*codes),
        Subgraphs=tables(graph),
        Buffers=tables(table("Buffer")),
    )
    builder.Finish(model, file_identifier=b"TFL3")
    return bytes(builder.Output())


def _ir(taps: Sequence[str]) -> dict[str, bytes]:
    return {"xml": smallest_ir().encode(), "bin": b""}


def _probe(files: Files, source: str, output: str) -> Program:
    return Program(fingerprint="probe", files=files, input=source, outputs=(output,))


PROBES = {
    "tensorflow": _probe(_graph, "x:0", "y:0"),
    "tflite": _probe(lambda _: {"model": smallest_flatbuffer()}, "0", "0"),
    "openvino": _probe(_ir, "0", "output:0"),
}
