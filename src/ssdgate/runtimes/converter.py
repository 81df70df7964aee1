"""A child process that runs converters, so that a crash or a hang fails only the current job."""

import contextlib
import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from ssdgate.base.environment import extra_for, install
from ssdgate.base.errors import CannotError
from ssdgate.base.process import ChildEndedError, Parent, PythonChild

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
    """A converter raised an error, crashed or hung."""


class ConverterProcess:
    def __init__(self, package: str, *, preload: str = "", scratch: Path | None = None) -> None:
        """`preload` is a module to import at once, while the caller does other work."""
        self._package, self._preload, self._scratch = package, preload, scratch
        self._child = self._start() if preload else None

    def call(
        self, function: str, *args: Any, limit: float = TIME_LIMIT_SECONDS, **options: Any
    ) -> Any:
        """Call `module.function` of the package. The time limit starts after its imports."""
        try:
            self._child = child = self._child or self._start()
            child.send((f"{self._package}.{function}", args, options), TIME_LIMIT_SECONDS)
            for timeout in (TIME_LIMIT_SECONDS, min(limit, _LONGEST_WAIT)):
                succeeded, result = child.receive(timeout)
                if not succeeded:
                    raise ConversionError(result)
        except ChildEndedError as error:
            self._child = None
            raise ConversionError(f"The converter {error.verb or 'crashes'} ({error}).") from None
        return result

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _start(self) -> PythonChild:
        return PythonChild(__name__, self._preload, str(self._scratch or ""), *map(str, sys.path))


def _serve(preload: str, scratch: str, *search_path: str) -> None:
    parent = Parent()
    sys.path[:] = search_path
    os.environ["CI"] = "true"  # the only switch that openvino-telemetry 2025.2 obeys
    tempfile.tempdir = scratch or None  # a converter that is killed cannot clean up
    warnings.simplefilter("ignore")
    with contextlib.suppress(Exception):  # the first job will report it
        importlib.import_module(preload)
    while True:
        try:
            name, args, options = parent.receive()
            module, _, attribute = name.rpartition(".")
            function = getattr(importlib.import_module(module), attribute)
            parent.send((True, None))  # the imports are done
            parent.send((True, function(*args, **options)))
        except Exception as error:
            parent.send((False, _explained(error)))


def _explained(error: Exception) -> str:
    if isinstance(error, CannotError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"That needs the package {error.name}. {install(extra_for(error.name))}"
    text = " ".join(str(error).split())
    # Converters put the reason last, after a page of context.
    reason = text if len(text) < 400 else f"...{text[-400:]}"
    return f"The converter refuses it: {type(error).__name__}: {reason}"


if __name__ == "__main__":
    _serve(*sys.argv[1:])
