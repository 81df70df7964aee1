"""The smallest model of each format. A runtime works if it can run this."""

from collections.abc import Callable

import flatbuffers
import numpy as np
import tflite
from tensorboard.compat.proto import graph_pb2, types_pb2

from ssdgate.formats.artifact import Program

PROBE_IMAGE = np.ones(1, np.float32)

_PORT = '<port id="0" precision="FP32"><dim>1</dim></port>'
_IR = f"""<net name="probe" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1">
<data shape="1" element_type="f32"/><output>{_PORT}</output></layer>
<layer id="1" name="y" type="Result" version="opset1"><input>{_PORT}</input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""


def _graph() -> dict[str, bytes]:
    graph = graph_pb2.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    graph.node.add(name="y", op="Relu", input=["x"]).attr["T"].type = types_pb2.DT_FLOAT
    return {"graph": graph.SerializeToString()}


def _flatbuffer() -> dict[str, bytes]:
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
    model = table(
        "Model",
        Version=3,
        OperatorCodes=tables(),
        Subgraphs=tables(graph),
        Buffers=tables(table("Buffer")),
    )
    builder.Finish(model, file_identifier=b"TFL3")
    return {"model": bytes(builder.Output())}


def _ir() -> dict[str, bytes]:
    return {"xml": _IR.encode(), "bin": b""}


def _probe(files: Callable[[], dict[str, bytes]], source: str, output: str) -> Program:
    return Program(fingerprint="probe", files=files, input=source, outputs=(output,))


PROBES = {
    "tensorflow": _probe(_graph, "x:0", "y:0"),
    "tflite": _probe(_flatbuffer, "0", "0"),
    "openvino": _probe(_ir, "0", "output:0"),
}
