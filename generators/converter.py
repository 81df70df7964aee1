"""A child process that runs exporters in turn. A crash or a hang costs only the job in hand."""

import contextlib
import importlib
import multiprocessing
import os
import tempfile
import threading
import warnings
from multiprocessing.connection import Connection, wait
from typing import Any

# Far above real use: the slowest path takes about 15 s, and a cold TensorFlow import up to 54 s.
TIME_LIMIT_SECONDS = 180.0


class ConversionError(Exception):
    """The message says what the converter did."""


class Converter:
    def __init__(self) -> None:
        self._child: tuple[Any, Any] | None = None
        self._start()  # at once, so that TensorFlow loads while the oracle works

    def call(
        self, exporter: str, *args: Any, limit: float = TIME_LIMIT_SECONDS, **options: Any
    ) -> Any:
        """Call `module.function` of `generators.exporters`. The limit leaves out the imports."""
        process, pipe = self._child or self._start()
        try:
            pipe.send((exporter, args, options))
            for patience in (TIME_LIMIT_SECONDS, limit):
                if not pipe.poll(patience):
                    self.close()
                    raise ConversionError(f"The converter hangs: no result in {patience:g} s.")
                succeeded, result = pipe.recv()
                if not succeeded:
                    raise ConversionError(f"The converter refuses it: {result}")
        except (EOFError, OSError):
            process.join()
            self.close()
            raise ConversionError(f"The converter crashes (status {process.exitcode}).") from None
        return result

    def close(self) -> None:
        if self._child:
            process, pipe = self._child
            self._child = None
            process.kill()
            process.join()
            pipe.close()

    def _start(self) -> tuple[Any, Any]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        self._child = process, ours
        return self._child


def _serve(pipe: Connection) -> None:
    os.environ.update(
        OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", CI="true", ORT_DISABLE_TELEMETRY="1"
    )
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 1)
        os.dup2(noise.fileno(), 2)
    with contextlib.suppress(Exception):  # the first job will report it
        importlib.import_module("tensorflow")
    while True:
        exporter, args, options = pipe.recv()
        module, function = exporter.split(".")
        try:
            export = getattr(importlib.import_module(f"generators.exporters.{module}"), function)
            pipe.send((True, None))
            pipe.send((True, export(*args, **options)))
        except Exception as error:
            text = " ".join(str(error).split())
            # Converters put the reason last, after a page of context.
            pipe.send(
                (
                    False,
                    f"{type(error).__name__}: {text if len(text) < 400 else '...' + text[-400:]}",
                )
            )


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)
