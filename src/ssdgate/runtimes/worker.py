"""Runs models for ssdgate, which sends this source to whichever Python is to host a runtime.

This file imports nothing of ssdgate. It needs Python 3.7 or later, NumPy and the runtime, and
uses standard input and output. A message is one line of JSON, followed by the raw bytes of the
blobs whose sizes the line lists. The client imports `send` and `receive` from here.

The first request holds the source of a class `Adapter`, from the runtime's folder. Its constructor
imports the runtime. It has `facts`, with a `package` and a `version`, and `load(spec, files)`,
which returns a `Model`. `spec` holds the fields of a `Program`.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import platform
import queue
import threading
import time
from typing import IO, Any, Callable, Dict, Sequence, Union

GREETING = b"ssdgate worker ready\n"
MEMORY_LIMIT = 8 * 2**30
BUFFER_BYTES, HOLD_SECONDS = 2**20, 0.2

Header = Dict[str, Any]
Blob = Union[bytes, memoryview]
# Takes the image, and whether to fetch the intermediate tensors, which then follow the outputs.
Model = Callable[[Any, bool], Sequence[Any]]


def send(stream: IO[bytes], header: Header, blobs: Sequence[Blob] = ()) -> None:
    stream.write(json.dumps({**header, "sizes": [len(blob) for blob in blobs]}).encode() + b"\n")
    for blob in blobs:
        stream.write(blob)


def receive(stream: IO[bytes]) -> tuple[Header, list[bytes]]:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header = json.loads(line)
    blobs = [stream.read(size) for size in header["sizes"]]
    if [len(blob) for blob in blobs] != header["sizes"]:
        raise EOFError
    return header, blobs


def normalize(pixels: Any, mean: Any, std: Any) -> Any:
    """Return normalized float pixels. The worker does this, since uint8 is cheaper to send."""
    import numpy as np

    values = pixels.astype(np.float32)
    if (mean, std) != (0, 1):
        values -= np.array(mean, np.float32)
        values /= np.array(std, np.float32)
    return values


class Server:
    def __init__(self) -> None:
        self.runtime: Any = None
        self.models: dict[str, Model] = {}

    def load(self, request: Header, blobs: list[bytes]) -> tuple[Header, list[bytes]]:
        if self.runtime is None:
            scope: dict[str, Any] = {}
            gc.disable()  # garbage collection would only slow the imports down
            exec(request["adapter"], scope)
            self.runtime = scope["Adapter"]()
            gc.freeze()
            gc.enable()
        files, started = dict(zip(request["files"], blobs)), time.perf_counter()
        self.models[request["model"]] = self.runtime.load(request, files)
        return {"seconds": time.perf_counter() - started}, []

    def run(self, request: Header, blobs: list[bytes]) -> tuple[Header, list[bytes]]:
        import numpy as np

        image = np.frombuffer(blobs[0], request["dtype"]).reshape(request["shape"])
        image = normalize(image, **request["scaling"]) if request["scaling"] else image.copy()
        started = time.perf_counter()
        results = self.models[request["model"]](image, request["intermediates"])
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
    """Queue the requests, and exit when the client does. Its own thread works during a hang too."""
    try:
        while True:
            inbox.put(receive(stream))
    finally:
        os._exit(0)


def main() -> None:
    # openvino-telemetry 2025.2 ignores its own switch, and obeys only CI.
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", CI="true", ORT_DISABLE_TELEMETRY="1")
    limit_memory()
    # Runtimes print from C++ as well, so move the replies off descriptor 1 altogether.
    replies = os.fdopen(os.dup(1), "wb", BUFFER_BYTES)
    os.dup2(2, 1)
    # On Windows, a read that waits on descriptor 0 stops libraries from loading.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    replies.write(GREETING)
    replies.flush()
    server, due = Server(), 0.0
    inbox: Any = queue.SimpleQueue()
    threading.Thread(target=listen, args=(requests, inbox), daemon=True).start()
    while True:
        request, blobs = inbox.get()
        # Behind ssh the client cannot kill a runtime that hangs, so it ends itself. Setting this
        # timer starts a thread, so the quick requests of one batch share it.
        if not due:
            faulthandler.dump_traceback_later(request["timeout"] + 1, exit=True)
            due = time.monotonic() + HOLD_SECONDS
        try:
            reply, blobs = getattr(server, request["do"])(request, blobs)
        except Exception as error:
            reply, blobs = {"error": f"{type(error).__name__}: {error}"}, []
        if inbox.empty() or time.monotonic() > due:
            faulthandler.cancel_dump_traceback_later()
            due = 0.0
        send(replies, reply, blobs)
        if not due:  # each flush wakes the client, so quick replies are sent together
            replies.flush()


if __name__ == "__main__":
    main()
