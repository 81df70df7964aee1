"""The options that `ssdgate check` and the pytest plugin share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ssdgate.release.request import DEFAULT_FUZZ, Request, Target, milliseconds, whole_number
from ssdgate.runtimes.command import RuntimeCommand

T = TypeVar("T")

REPORT_FORMS = {"json": "JSON", "html": "one HTML page", "markdown": "Markdown"}


def explained(parse: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would replace the message of a ValueError with its own."""

    def parse_or_explain(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse_or_explain


def _runtime(text: str) -> RuntimeCommand:
    name, _, command = text.partition("=")
    return RuntimeCommand(name, command, Path.cwd())


def _path(metavar: str, words: str) -> dict[str, Any]:
    return {"type": Path, "metavar": metavar, "help": words}


def _count(default: int, words: str) -> dict[str, Any]:
    return {
        "type": whole_number,
        "default": default,
        "metavar": "N",
        "help": f"{words} (default: {default})",
    }


RUNTIME_OPTION: dict[str, Any] = {
    "type": explained(_runtime),
    "action": "append",
    "default": [],
    "metavar": "NAME=COMMAND",
    "help": "run that runtime, such as tflite, with this Python command; repeat to use several",
}
# Each is the field of `Request` with that name.
_FIELDS: dict[str, dict[str, Any]] = {
    "images": _path("DIR", "your images, or a TFRecord (default: generated scenes)"),
    "annotations": _path("PATH", "COCO, VOC, YOLO, CVAT, CSV or TFRecord: measure and gate mAP"),
    "reference": _path("FILE", "the model that the others must agree with"),
    "baseline": _path("PATH", "the previous release, which this one must be able to replace"),
    "config": _path("FILE", "default: ssdgate.toml in the release"),
    "max_latency_ms": {"type": milliseconds, "metavar": "N", "help": "budget for one image"},
    "fuzz": _count(DEFAULT_FUZZ, "images to draw for each model"),
    "seed": _count(0, "of the drawn images"),
    "replay": _path("PNG", "fuzz with this one image"),
    "save_images": _path("DIR", "for the images that fuzzing finds (default: a temporary folder)"),
    "strict": {"action": "store_true", "help": "fail on warnings"},
}


TARGET_OPTION: dict[str, Any] = {
    "type": explained(Target.parse),
    "action": "append",
    "default": [],
    "metavar": "T",
    "help": "where it must run, such as edgetpu, mediapipe or tflite==2.14; repeatable",
}
_OPTIONS = {
    **_FIELDS,
    "runtime": RUNTIME_OPTION,
    **{form: _path("FILE", f"write the report as {words}") for form, words in REPORT_FORMS.items()},
}


def add_check_options(add: Callable[..., Any], prefix: str = "") -> None:
    add_some_check_options(add, *_OPTIONS, prefix=prefix)


def add_some_check_options(add: Callable[..., Any], *names: str, prefix: str = "") -> None:
    for name in names:
        add(f"--{prefix}{name.replace('_', '-')}", **_OPTIONS[name])


def request_from(
    options: argparse.Namespace, paths: Sequence[Path], base: Path, prefix: str = ""
) -> Request:
    def given(name: str) -> Any:
        return getattr(options, f"{prefix}{name}".replace("-", "_"))

    return Request(
        paths=tuple(paths),
        runtimes=tuple(given("runtime")),
        html=given("html") is not None,
        base=base,
        **{name: given(name) for name in _FIELDS},
    )
