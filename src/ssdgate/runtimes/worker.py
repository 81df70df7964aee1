"""Runs models for ssdgate, which sends this source to whichever Python is to host a runtime.

This file stands alone. It runs on Python 3.7 or later, needs only NumPy and its runtime, and
talks over standard input and output. A message is one line of JSON, followed by the raw bytes
of the blobs whose sizes the line lists. The client imports the two framing functions from here.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import platform
import queue
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any, Callable, Dict, Sequence, Union

GREETING = b"ssdgate worker ready\n"
MEMORY_LIMIT = 8 * 2**30

Header = Dict[str, Any]
Blob = Union[bytes, memoryview]
Files = Dict[str, bytes]
# Takes the image, and whether to fetch the taps too. Returns the outputs, then the taps.
Model = Callable[[Any, bool], Sequence[Any]]


def send(stream: IO[bytes], header: Header, blobs: Sequence[Blob] = ()) -> None:
    stream.write(json.dumps({**header, "sizes": [len(blob) for blob in blobs]}).encode() + b"\n")
    for blob in blobs:
        stream.write(blob)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Header, list[bytes]]:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header = json.loads(line)
    blobs = [stream.read(size) for size in header["sizes"]]
    if [len(blob) for blob in blobs] != header["sizes"]:
        raise EOFError
    return header, blobs


class TensorFlow:
    """Sessions run frozen graphs and the SavedModels of both TensorFlow 1 and 2."""

    def __init__(self) -> None:
        # TensorFlow imports these if it can, which takes a third of its time. Sessions need none.
        absent: Any = None
        for name in ("keras", "scipy", "sklearn", "pandas", "jax"):
            sys.modules.setdefault(name, absent)
        import tensorflow as tf

        self.tf = tf.compat.v1
        self.facts = {"package": "tensorflow", "version": tf.__version__}

    def load(self, spec: Header, files: Files) -> Model:
        import numpy as np

        tf = self.tf
        config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        graph = tf.Graph()
        with graph.as_default():
            session = tf.Session(config=config)
            if "graph" in files:
                tf.import_graph_def(tf.GraphDef.FromString(files["graph"]), name="")
            else:
                with tempfile.TemporaryDirectory() as folder:
                    for name, content in files.items():
                        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                        Path(folder, name).write_bytes(content)
                    tf.saved_model.loader.load(session, spec["tags"], folder)

        source = graph.get_tensor_by_name(spec["input"])
        others = (op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder")
        states = {
            tensor.name: np.zeros(
                [n or 1 for n in tensor.shape.as_list()] if tensor.shape.dims else [],
                tensor.dtype.as_numpy_dtype,
            )
            for tensor in others
            if tensor is not source
            and tensor.dtype.is_numpy_compatible
            and tensor.dtype != tf.string
        }

        def run(image: Any, tapped: bool) -> Any:
            if spec["takes_string"]:
                image = image.tobytes() if source.shape.dims == [] else [image.tobytes()]
            fetches = spec["outputs"] + (spec["taps"] if tapped else [])
            return session.run(fetches, {**states, spec["input"]: image})

        return run


class TFLite:
    def __init__(self) -> None:
        try:
            import ai_edge_litert as package
            from ai_edge_litert.interpreter import Interpreter
        except ImportError:
            try:
                import tflite_runtime as package
                from tflite_runtime.interpreter import Interpreter
            except ImportError:
                import tensorflow as package

                Interpreter = package.lite.Interpreter  # noqa: N806
        self.interpreter = Interpreter
        self.facts = {
            "package": package.__name__,
            "version": package.__version__,
            "delegate": "default",
        }

    def load(self, spec: Header, files: Files) -> Model:
        import numpy as np

        interpreters: dict[object, Any] = {}
        index = int(spec["input"])

        def start(content: bytes, shape: tuple[int, ...]) -> Any:
            # With two threads, regular NMS breaks ties at random and swallows its own errors.
            options: dict[str, Any] = {"model_content": content, "num_threads": 1}
            if spec["plain"]:
                kinds = sys.modules[self.interpreter.__module__].OpResolverType
                options["experimental_op_resolver_type"] = kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = self.interpreter(**options)
            inputs = {detail["index"]: detail for detail in interpreter.get_input_details()}
            if tuple(inputs.pop(index)["shape"]) != shape:
                interpreter.resize_tensor_input(index, shape)
            interpreter.allocate_tensors()
            states = {
                other: np.full(detail["shape"], detail["quantization"][1], detail["dtype"])
                for other, detail in inputs.items()
            }
            return interpreter, states

        def run(image: Any, tapped: bool) -> Any:
            key = tapped, image.shape
            if key not in interpreters:
                interpreters[key] = start(files["tapped" if tapped else "model"], image.shape)
            interpreter, states = interpreters[key]
            for tensor, value in {**states, index: image}.items():
                interpreter.set_tensor(tensor, value)
            interpreter.invoke()
            fetches = spec["outputs"] + (spec["taps"] if tapped else [])
            return [interpreter.get_tensor(int(tensor)) for tensor in fetches]

        return run


class OpenVino:
    def __init__(self) -> None:
        import openvino
        import openvino.preprocess

        self.openvino = openvino
        self.core = openvino.Core()
        self.facts = {"package": "openvino", "version": openvino.__version__.split("-")[0]}

    def load(self, spec: Header, files: Files) -> Model:
        requests: dict[bool, Any] = {}

        def start(taps: list[str]) -> Any:
            model = self.core.read_model(files["xml"], files["bin"])
            layers = {layer.get_friendly_name(): layer for layer in model.get_ops()}
            ports = []
            for kind, _, name in (ref.partition(":") for ref in spec["outputs"] + taps):
                if kind == "output":
                    ports.append(model.output(int(name)))
                else:
                    ports += model.add_outputs(layers[name].output(0))
            if all(ref.startswith("layer:") for ref in spec["outputs"]):  # the network alone
                results = [model.get_results()[model.get_result_index(port)] for port in ports]
                model = self.openvino.Model(results, model.get_parameters())
                ports = model.outputs
            positions = [model.get_result_index(port) for port in ports]
            if taps:
                # An FP16 IR of version 10 rounds its outputs, and NMS saw the unrounded values.
                steps = self.openvino.preprocess.PrePostProcessor(model)
                for position, port in enumerate(model.outputs):
                    if port.get_element_type().is_real():
                        steps.output(position).tensor().set_element_type(self.openvino.Type.f32)
                model = steps.build()
            # Left alone, CPUs that can would compute in bf16 or f16.
            settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
            if spec["plain"]:
                settings["LP_TRANSFORMS_MODE"] = "NO"
            compiled = self.core.compile_model(model, "CPU", settings)
            precision = compiled.get_property("INFERENCE_PRECISION_HINT")
            self.facts["precision"] = precision.get_type_name()
            request = compiled.create_infer_request()
            for position, port in enumerate(compiled.inputs):  # state inputs start from zero
                if port.get_partial_shape().is_static:
                    request.get_input_tensor(position).data[...] = 0
            return request, positions

        def run(image: Any, tapped: bool) -> Any:
            if tapped not in requests:
                requests[tapped] = start(spec["taps"] if tapped else [])
            request, positions = requests[tapped]
            results = request.infer({int(spec["input"]): image})
            return [results[position] for position in positions]

        return run


RUNTIMES: dict[str, Any] = {"tensorflow": TensorFlow, "tflite": TFLite, "openvino": OpenVino}


class Server:
    def __init__(self) -> None:
        self.runtime: Any = None
        self.models: dict[str, Model] = {}

    def load(self, request: Header, blobs: list[bytes]) -> tuple[Header, list[bytes]]:
        self.runtime = self.runtime or RUNTIMES[request["runtime"]]()
        files, started = dict(zip(request["files"], blobs)), time.perf_counter()
        self.models[request["model"]] = self.runtime.load(request, files)
        return {"seconds": time.perf_counter() - started}, []

    def run(self, request: Header, blobs: list[bytes]) -> tuple[Header, list[bytes]]:
        import numpy as np

        image = np.frombuffer(blobs[0], request["dtype"]).reshape(request["shape"]).copy()
        started = time.perf_counter()
        results = self.models[request["model"]](image, request["tapped"])
        seconds = time.perf_counter() - started
        arrays = [np.asarray(result) for result in results]
        if any(array.dtype.kind not in "biuf" for array in arrays):
            raise TypeError("an output holds no numbers")
        if sum(array.nbytes for array in arrays) > MEMORY_LIMIT // 8:
            raise MemoryError("its outputs are too large")
        reply = {
            "seconds": seconds,
            "arrays": [[array.dtype.str, array.shape] for array in arrays],
            "facts": {**self.runtime.facts, "python": platform.python_version(), "threads": "1"},
        }
        return reply, [array.tobytes() for array in arrays]


def limit_memory() -> None:
    # Windows has no such limit; there a model that exhausts memory fails as a crash or a hang.
    with contextlib.suppress(ImportError, OverflowError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))


def listen(stream: IO[bytes], inbox: Any) -> None:
    """On a thread, so that the worker ends with its client even while a model hangs."""
    try:
        while True:
            inbox.put(receive(stream))
    finally:
        os._exit(0)


def main() -> None:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    limit_memory()
    # Runtimes print from C++ as well, so move the replies off descriptor 1 altogether.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a read that waits on descriptor 0 stops libraries from loading.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    replies.write(GREETING)
    replies.flush()
    server = Server()
    inbox: Any = queue.SimpleQueue()
    threading.Thread(target=listen, args=(requests, inbox), daemon=True).start()
    while True:
        request, blobs = inbox.get()
        # Behind ssh the client cannot kill a runtime that hangs, so it ends itself.
        faulthandler.dump_traceback_later(request["patience"] + 1, exit=True)
        try:
            reply, blobs = getattr(server, request["do"])(request, blobs)
        except Exception as error:
            reply, blobs = {"error": f"{type(error).__name__}: {error}"}, []
        faulthandler.cancel_dump_traceback_later()
        send(replies, reply, blobs)


if __name__ == "__main__":
    main()
