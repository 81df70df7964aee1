"""`ssdgate fix` and `ssdgate export`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssdgate.base.errors import UsageError
from ssdgate.base.paths import real
from ssdgate.cli import common
from ssdgate.gate.options import TARGET_OPTION, add_some_check_options
from ssdgate.release.request import Request
from ssdgate.report import files, terminal
from ssdgate.report.model import exit_code

if TYPE_CHECKING:
    from ssdgate.repair.session import Job, RepairSession
    from ssdgate.report.repairs import Repairs

_EXIT_CODES = (
    "Exit: 0 proved, 1 could not be done, 2 misuse, 3 written but not proved, 4 internal error."
)
# Each of these can decide whether a file fails, so `fix` must be able to see what `check` saw.
_AS_IN_CHECK = ("images", "reference", "config", "fuzz", "seed", "replay")


def register(commands: Any) -> None:
    for command, options in ((fix, _AS_IN_CHECK), (export, ("images",))):
        parser = common.add_command(commands, command)
        parser.epilog, add = _EXIT_CODES, parser.add_argument
        add("paths", nargs="+", type=Path, metavar="PATH", help="folders, files or both")
        add("--out", type=Path, metavar="DIR", required=True, help="a new or empty folder")
        if command is export:
            words = "such as tflite-uint8, openvino or onnx; repeatable (default: the target's)"
            add("--to", action="append", default=[], metavar="KIND", help=words)
        add("--target", **TARGET_OPTION)
        add_some_check_options(add, *options, "runtime", "json", "html")


def fix(options: argparse.Namespace) -> int:
    """write a repaired copy of a release, and gate it"""
    from ssdgate.repair import jobs

    request = _request(options, **{name: getattr(options, name) for name in _AS_IN_CHECK})
    return _run(options, request, lambda session: jobs.fix(session, request, options.out))


def export(options: argparse.Namespace) -> int:
    """write new exports of a model, and gate them"""
    from ssdgate.formats.registry import hosts, kinds
    from ssdgate.repair import jobs

    request = _request(options, images=options.images)
    suited = [host.kind for p in request.targets if (host := hosts().get(p.name))]
    wanted = [*dict.fromkeys(options.to or suited)]
    if not wanted or not kinds().keys() >= {*wanted}:
        raise UsageError(f"Give --to one of {', '.join(kinds())}.")
    return _run(
        options, request, lambda session: jobs.export(session, request, wanted, options.out)
    )


def _request(options: argparse.Namespace, **more: Any) -> Request:
    return Request(
        paths=tuple(options.paths),
        runtimes=tuple(options.runtime),
        targets=tuple(options.target),
        html=options.html is not None,
        base=Path.cwd(),
        **more,
    )


def _run(
    options: argparse.Namespace, request: Request, job: "Callable[[RepairSession], Job[Repairs]]"
) -> int:
    from ssdgate.repair.destination import require_empty
    from ssdgate.repair.session import open_repair_session

    require_empty(options.out)
    wanted = {form: path for form in ("json", "html") if (path := getattr(options, form))}
    files.require_distinct(wanted)
    for path in wanted.values():
        if real(path).is_relative_to(real(options.out)):
            raise UsageError(
                f"{path} lies in --out, which gets only the release. Choose another file."
            )
        files.clear(path, (*request.paths, request.reference, request.config))
    with common.progress("Reading the release") as advance, open_repair_session(advance) as session:
        (repairs,) = session.run([job(session)])
    for form, path in wanted.items():
        files.write_report(path, form, repairs, session.last_run.exhibits)
    terminal.show(repairs, common.console())
    return exit_code(repairs.verdict)
