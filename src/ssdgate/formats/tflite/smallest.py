"""The smallest TFLite file, by which a runtime is probed."""

import flatbuffers
import numpy as np
import tflite

_LAST_ONE_BYTE_CODE = 127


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
