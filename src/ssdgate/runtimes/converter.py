"""A child process that runs converters in turn. A crash or a hang costs only the job in hand."""

import contextlib
import importlib
import multiprocessing
import os
import tempfile
import threading
import warnings
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ssdgate.base.environment import QUIET_RUNTIMES, extra_for, install
from ssdgate.base.errors import CannotError

# For imports and the smallest models: the slowest synthetic path takes about 15 s, and a cold
# TensorFlow import up to 54 s.
TIME_LIMIT_SECONDS = 180.0
_LONGEST_WAIT = 6 * 3600.0
_SECONDS_PER_MEGABYTE = 60.0
_CALIBRATION_SECONDS = 3.0  # for each megabyte of the model and each megapixel of the images


def time_limit(model_bytes: int, calibration_pixels: int = 0) -> float:
    """Return the seconds that a converter gets for a model of this size.

    A converter reports no progress, and one that hangs may well keep a core busy. So only a limit
    far above the time that the work needs can tell the two apart.
    """
    rate = _SECONDS_PER_MEGABYTE + _CALIBRATION_SECONDS * calibration_pixels / 1e6
    return TIME_LIMIT_SECONDS + rate * model_bytes / 2**20


class ConversionError(CannotError):
    """The message says what the converter did."""


class ConverterProcess:
    def __init__(self, package: str, *, preload: str = "", scratch: Path | None = None) -> None:
        """`preload` is a module to import at once, while the caller does other work."""
        self._package, self._setting = package, (preload, scratch)
        self._child: tuple[Any, Any] | None = None
        if preload:
            self._start()

    def call(
        self, exporter: str, *args: Any, limit: float = TIME_LIMIT_SECONDS, **options: Any
    ) -> Any:
        """Call `module.function` of its package. The limit leaves out the imports."""
        process, pipe = self._child or self._start()
        limit = min(limit, _LONGEST_WAIT)
        try:
            pipe.send((f"{self._package}.{exporter}", args, options))
            for timeout in (TIME_LIMIT_SECONDS, limit):
                if not pipe.poll(timeout):
                    self.close()
                    raise ConversionError(f"The converter hangs: no result in {timeout:.0f} s.")
                succeeded, result = pipe.recv()
                if not succeeded:
                    raise ConversionError(result)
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
        process = context.Process(target=_serve, args=(theirs, *self._setting), daemon=True)
        process.start()
        theirs.close()
        self._child = process, ours
        return self._child


def _serve(pipe: Connection, preload: str, scratch: Path | None) -> None:
    os.environ.update(QUIET_RUNTIMES, CI="true")  # openvino-telemetry 2025.2 obeys only that
    tempfile.tempdir = str(scratch) if scratch else None  # a killed converter cannot clean up
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 1)
        os.dup2(noise.fileno(), 2)
    with contextlib.suppress(Exception):  # the first job will report it
        importlib.import_module(preload)
    while True:
        exporter, args, options = pipe.recv()
        module, function = exporter.rsplit(".", 1)
        try:
            export = getattr(importlib.import_module(module), function)
            pipe.send((True, None))
            pipe.send((True, export(*args, **options)))
        except Exception as error:
            pipe.send((False, _explained(error)))


def _explained(error: Exception) -> str:
    if isinstance(error, CannotError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"That takes the package {error.name}. {install(extra_for(error.name))}"
    text = " ".join(str(error).split())
    # Converters put the reason last, after a page of context.
    reason = text if len(text) < 400 else f"...{text[-400:]}"
    return f"The converter refuses it: {type(error).__name__}: {reason}"


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)
