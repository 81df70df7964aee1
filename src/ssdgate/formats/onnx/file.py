"""Loads an ONNX file as one message, with its external data read and its functions inlined."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
import onnx.inliner

from ssdgate.base import limits
from ssdgate.base.findings import Cause, ModelError, corrupt_file, parsing
from ssdgate.base.paths import real
from ssdgate.graph.graph import Ports, Tensor

_DTYPES = {"float": "float32", "double": "float64"}


def parse(path: Path) -> Any:
    with parsing():
        model = onnx.ModelProto.FromString(path.read_bytes())
        names = [opset.domain for opset in model.opset_import]
        for graph in graphs(model.graph):
            names += (port.name for port in (*graph.input, *graph.output, *graph.initializer))
            for node in graph.node:
                names += (node.name, node.op_type, node.domain, *node.input, *node.output)
        if not all(isinstance(name, str) for name in names):
            raise ValueError("a name in it is not valid text")
        if not (model.opset_import and model.graph.node and model.graph.output):
            raise ValueError("it lacks its operator sets, nodes or outputs")
    return model


def load(path: Path) -> tuple[Any, bytes]:
    """Return the model for analysis, and the self-contained bytes to give to the runtime."""
    model = parse(path)
    external = [*filter(_is_external, _tensors(model))]
    with parsing():
        for tensor in _tensors(model):
            limits.require_tensor_within_limit(tensor.dims)
        total = 0
        for tensor in external:
            total += _load_external(tensor, path)
            limits.require_within(limits.MODEL_BYTES - 2**24, total, "its size with its weights")
        content = model.SerializeToString() if external else path.read_bytes()
        if model.functions:
            _require_small_when_inlined(model)
            model = onnx.inliner.inline_local_functions(model)
    return model, content


def data_files(path: Path) -> list[Path]:
    locations = {_entries(t).get("location", "") for t in _tensors(parse(path)) if _is_external(t)}
    return sorted(filter(None, (_data_file(path, location) for location in locations)))


def graphs(graph: Any) -> Iterator[Any]:
    """Yield a graph and the subgraphs of its loops and branches."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in (*attribute.graphs, *[attribute.g] * attribute.HasField("g")):
            yield from graphs(inner)


def all_nodes(model: Any) -> Iterator[Any]:
    return (node for graph in graphs(model.graph) for node in graph.node)


def attributes(node: Any) -> dict[str, Any]:
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


def ports(graph: Any) -> Ports:
    stored = {tensor.name for tensor in graph.initializer}  # IR 3 lists these as inputs too
    inputs = (port for port in graph.input if port.name not in stored)
    return (
        [_describe(*numbered) for numbered in enumerate(inputs)],
        [_describe(*numbered) for numbered in enumerate(graph.output)],
    )


def dtype_of(code: int) -> str:
    known = code in onnx.TensorProto.DataType.values()
    name = onnx.TensorProto.DataType.Name(code).lower() if known else "unknown"
    return _DTYPES.get(name, name)


def _describe(position: int, port: Any) -> Tensor:
    kind = port.type.tensor_type
    sides = tuple(side.dim_value if side.dim_value > 0 else None for side in kind.shape.dim)
    limits.require_tensor_within_limit(sides)
    shape = sides if kind.HasField("shape") else None
    return Tensor(port.name, port.name, port.name, shape, dtype_of(kind.elem_type), None, position)


def _tensors(message: Any) -> Iterator[Any]:
    """Yield every tensor anywhere in a message, since any of them may point to external data."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.name not in ("value_info", "input", "output"):
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(inner)


def _is_external(tensor: Any) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def _entries(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _data_file(model: Path, location: str) -> Path | None:
    """Return the external data file, or None if it is missing or outside the model's folder.

    The folder that the model links to counts too, because a model hub's cache is laid out so.
    """
    relative = PurePosixPath(location.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        return None
    file = model.parent / relative
    inside = any(home in real(file).parents for home in (real(model.parent), real(model).parent))
    return file if inside and file.is_file() else None


def _load_external(tensor: Any, model: Path) -> int:
    entries = _entries(tensor)
    location = entries.get("location", "")
    if (file := _data_file(model, location)) is None:
        raise ModelError(
            f"Its weights, {location[:200]}, are not inside its folder.",
            cause=Cause.CORRUPT_FILE,
            fix="Ship the model and its data file together, and keep the data file's name.",
        )
    start, size = int(entries.get("offset", 0)), file.stat().st_size
    width = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    length = int(entries.get("length", 0)) or math.prod(tensor.dims) * width
    if (end := start + length) > size or min(start, length) < 0:
        raise corrupt_file(f"It needs {end:,} bytes of weights; {location} has {size:,}.")
    with file.open("rb") as data:
        data.seek(start)
        tensor.raw_data = data.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length


def _require_small_when_inlined(model: Any) -> None:
    functions: dict[tuple[str, str], list[Any]] = {}
    for function in model.functions:  # with their overloads
        functions.setdefault((function.domain, function.name), []).append(function)

    @cache
    def size(key: tuple[str, str], depth: int) -> int:
        limits.require_within(limits.NESTING, depth, "the nesting of its functions")
        bodies = (graph for function in functions.get(key, ()) for graph in graphs(function))
        return 1 + sum(size((n.domain, n.op_type), depth + 1) for b in bodies for n in b.node)

    total = sum(size((node.domain, node.op_type), 0) for node in all_nodes(model))
    limits.require_within(limits.GRAPH_NODES, total, "the number of its nodes")
