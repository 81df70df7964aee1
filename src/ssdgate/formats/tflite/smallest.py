"""The smallest TFLite file, with which a runtime is probed."""

from ssdgate.formats.tflite.schemas import Buffer, Model, SubGraph, Tensor, operator_code


def smallest_flatbuffer(*operators: tuple[int, int]) -> bytes:
    """Return a model that lists `operators`, each as its code and version, but runs none."""
    graph = SubGraph(tensors=[Tensor(shape=[1], name="x")], inputs=[0], outputs=[0], operators=[])
    codes = [operator_code(*operator) for operator in operators]
    model = Model(version=3, operator_codes=codes, subgraphs=[graph], buffers=[Buffer()])
    return model.pack(b"TFL3")
