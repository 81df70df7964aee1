"""The smallest TFLite file, by which a runtime is probed."""

from ssdgate.formats.tflite.building import Tables


def smallest_flatbuffer(*operators: tuple[int, int]) -> bytes:
    """It lists `operators`, each as its code and version, and uses none."""
    new = Tables()
    tensor = new.table("Tensor", Shape=new.integers([1]), Name=new.string("x"))
    first = new.integers([0])
    graph = new.table(
        "SubGraph",
        Tensors=new.vector([tensor]),
        Inputs=first,
        Outputs=first,
        Operators=new.vector([]),
    )
    codes = [new.operator_code(*operator) for operator in operators]
    return new.model(codes, [graph], [new.table("Buffer")])
