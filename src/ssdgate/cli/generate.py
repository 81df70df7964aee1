"""`ssdgate generate`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate.base import bundle
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.cli import common
from ssdgate.release.request import whole_number


def register(commands: Any) -> None:
    parser = common.add_command(commands, generate)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="a new or empty folder")
    add("--model", metavar="NAME", help="default: mobilenet_v1")
    add("--seed", type=whole_number, default=0, metavar="N", help="default: 0")
    common.add_paths_option(parser, "frozen graph, TFLite float and uint8, IR")
    add(
        "--fault", action="append", default=[], metavar="CAUSE", help="plant this fault; repeatable"
    )
    add("--force", action="store_true", help="replace a release that was generated before")
    add("--list", action="store_true", help="list the models, the paths and the faults")


def generate(options: argparse.Namespace) -> int:
    """write a synthetic release, with its images and goldens"""
    from ssdgate.gate import synthetic

    if options.list:
        common.say(bundle.run_generators("catalogue"))
        return ExitCode.PASS
    if options.folder is None:
        raise UsageError("Name a new or empty folder: ssdgate generate DIR")
    with common.progress("Building and exporting the model"):
        manifest = synthetic.generate(
            options.folder,
            model=options.model,
            seed=options.seed,
            paths=options.paths,
            faults=options.fault,
            force=options.force,
        )
    failed = [export for export in manifest.exports if export.error]
    for export in failed:
        common.say(f"{export.path} was not written. {export.error}")
    written = ", ".join(export.file for export in manifest.exports if not export.error)
    common.say(f"Wrote {manifest.model} (seed {manifest.seed}) to {options.folder}: {written}")
    if manifest.faults:
        common.say(f"Planted: {', '.join(manifest.faults)}")
    return ExitCode.FAIL if failed else ExitCode.PASS
