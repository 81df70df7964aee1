"""`ssdgate init`."""

import argparse
from pathlib import Path
from typing import Any

from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.base.wording import CONFIG_NAME
from ssdgate.cli import common
from ssdgate.report import files


def register(commands: Any) -> None:
    add = common.add_command(commands, init).add_argument
    add("folder", type=Path, metavar="DIR", help="a release")
    add("--force", action="store_true", help="update its ssdgate.toml, keeping the old as .bak")


def init(options: argparse.Namespace) -> int:
    """write an ssdgate.toml that declares each export's input and outputs"""
    from ssdgate.gate.initial_config import initial_config

    config = options.folder / CONFIG_NAME
    if not options.folder.is_dir():
        raise UsageError(f"{options.folder} is not a folder. Name the one that holds the exports.")
    if config.exists() and not options.force:
        raise UsageError(f"{config} exists. Edit it, or update it with --force.")
    with common.progress("Reading the release") as advance:
        text, verdict = initial_config(options.folder, advance)
    if config.exists():
        files.write(config.with_name(f"{CONFIG_NAME}.bak"), config.read_bytes())
    files.write(config, text.encode())
    common.say(f"Wrote {config}. Check that it says what your application does.")
    if verdict == "fail":
        common.say("The release fails `ssdgate check`. Fix that before you rely on this config.")
    return ExitCode.PASS
