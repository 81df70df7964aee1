"""The options that the commands, the API and the pytest plugin share."""

import argparse
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssdgate.base.errors import UsageError
from ssdgate.release.request import (
    DEFAULT_FUZZ,
    Request,
    Target,
    milliseconds,
    points,
    whole_number,
)
from ssdgate.runtimes.command import RuntimeCommand

REPORT_FORMS = {"json": "JSON", "html": "one HTML page", "markdown": "Markdown"}


def _path(metavar: str, words: str) -> dict[str, Any]:
    return {"type": Path, "metavar": metavar, "help": words}


def _count(default: int, words: str) -> dict[str, Any]:
    words = f"{words} (default: {default})"
    return {"type": whole_number, "default": default, "metavar": "N", "help": words}


def _repeatable(parse: Callable[[str], object], metavar: str, words: str) -> dict[str, Any]:
    def parse_or_explain(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:  # argparse would replace its message with its own
            raise argparse.ArgumentTypeError(str(error)) from error

    usual = {"type": parse_or_explain, "action": "append", "default": []}
    return usual | {"metavar": metavar, "help": f"{words}; repeatable"}


# Each of these is the field of `Request` with that name.
_FIELDS: dict[str, dict[str, Any]] = {
    "images": _path("DIR", "your images, or a TFRecord (default: generated scenes)"),
    "annotations": _path("PATH", "COCO, VOC, YOLO, CVAT, CSV or TFRecord: measure and check mAP"),
    "reference": _path("FILE", "the model that the others must agree with"),
    "baseline": _path("PATH", "the previous release, which this one must be able to replace"),
    "config": _path("FILE", "default: ssdgate.toml in the release"),
    "app": {"type": str, "metavar": "COMMAND", "help": "run your application, and check it too"},
    "detections": _path("FILE", "check what your application found on --images elsewhere"),
    "max_latency_ms": {"type": milliseconds, "metavar": "N", "help": "budget for one image"},
    "max_map_drop": {
        "type": points,
        "metavar": "POINTS",
        "help": "the most mAP, in points from 0 to 100, that an export may lose",
    },
    "fuzz": _count(DEFAULT_FUZZ, "number of random images to fuzz each model with"),
    "seed": _count(0, "seed of those images"),
    "replay": _path("PNG", "fuzz with this one image"),
    "save_images": _path("DIR", "for the images that fuzzing finds (default: a temporary folder)"),
    "strict": {"action": "store_true", "default": False, "help": "fail on warnings"},
}
_OPTIONS = {
    **_FIELDS,
    "runtime": _repeatable(
        RuntimeCommand.parse, "NAME=COMMAND", "start a runtime, such as tflite, with this Python"
    ),
    "target": _repeatable(
        Target.parse, "T", "where it must run, such as edgetpu, mediapipe or tflite==2.14"
    ),
    **{form: _path("FILE", f"write the report as {words}") for form, words in REPORT_FORMS.items()},
    "junit": _path("FILE", "write the report as JUnit XML"),
    "verbose": {"action": "store_true", "help": "show pytest's own output too"},
}
PLUGIN_OPTIONS = (*_FIELDS, "runtime", *REPORT_FORMS)
CHECK_OPTIONS = (*PLUGIN_OPTIONS, "junit", "verbose")


def add_options(add: Callable[..., Any], *names: str, prefix: str = "") -> None:
    for name in names:
        add(f"--{prefix}{name.replace('_', '-')}", **_OPTIONS[name])


def as_arguments(options: argparse.Namespace) -> Iterator[str]:
    """Yield the given options of `check` that can change its findings, as arguments."""
    for name, option in _FIELDS.items():
        if (value := getattr(options, name)) != option.get("default"):
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
    yield from (f"--runtime={runtime.name}={runtime.command}" for runtime in options.runtime)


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


def request_from_keywords(keywords: Mapping[str, Any]) -> Request:
    """Validate the arguments of an API function as the command line does, and return a request."""
    if not keywords["paths"]:
        raise UsageError("Name at least one folder or file.")
    fields: dict[str, Any] = {}
    for name in (name for name in _FIELDS if keywords.get(name) is not None):
        parse, value = _FIELDS[name].get("type", bool), keywords[name]
        try:
            fields[name] = parse(value if parse in (Path, bool) else str(value))
        except ValueError as error:
            raise UsageError(f"{name} takes a positive number, not {value!r}.") from error
    for name, parse in (("runtimes", RuntimeCommand.parse), ("targets", Target.parse)):
        items = [given] if isinstance(given := keywords.get(name, ()), str) else given
        try:
            fields[name] = tuple(parse(item) if isinstance(item, str) else item for item in items)
        except ValueError as error:
            raise UsageError(f"{error}.") from error
    paths = tuple(map(Path, keywords["paths"]))
    fields["environment"] = dict(os.environ) if "app" in fields else None
    return Request(paths=paths, base=Path.cwd(), html=bool(keywords.get("html")), **fields)
