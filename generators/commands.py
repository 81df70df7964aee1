"""`python -m generators`, which `ssdgate generate` and `ssdgate toolchain` run as a subprocess."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from generators.architectures import build_model
from generators.faults.catalogue import FAULTS, YOLO_FAULTS, recipe_for
from generators.faults.recipe import plant
from generators.goldens import make_examples, write_golden
from generators.paths import (
    DEFAULT_PATHS,
    DEFAULT_YOLO_PATHS,
    PATHS,
    ExportPath,
    default_paths,
    reference_path,
)
from generators.release import missing_packages, start_converter, write_release
from generators.specs import DEFAULT_MODEL, SPECS, Spec
from ssdgate.base.bundle import GOLDEN
from ssdgate.base.environment import extra_for, install
from ssdgate.base.errors import ExitCode, UsageError
from ssdgate.release.request import whole_number
from ssdgate.runtimes.converter import ConversionError

# Each group has a TensorFlow process. The default model has the most paths, so it is alone.
_GROUPS = ([DEFAULT_MODEL], [name for name in SPECS if name != DEFAULT_MODEL])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m generators")
    commands = parser.add_subparsers(required=True)
    for run in (release, toolchain):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("folder", type=Path)
        command.add_argument("--model")
        command.add_argument("--seed", type=int, default=0)
        command.add_argument("--paths", nargs="*", default=[])
        command.add_argument("--faults", nargs="*", default=[])
    for tabulate in (faults, repairs):
        table = commands.add_parser(tabulate.__name__, help=tabulate.__doc__)
        table.set_defaults(run=tabulate)
        table.add_argument("--models", nargs="+", choices=SPECS, default=list(SPECS)[:3])
        table.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
        table.add_argument("--keep", type=Path, metavar="DIR", help="write the releases here")
        if tabulate is repairs:
            table.add_argument("--faults", nargs="+", metavar="NAME", help="default: all of them")
    varied = commands.add_parser(variety.__name__, help=variety.__doc__)
    varied.set_defaults(run=variety)
    varied.add_argument("--count", type=whole_number, default=10, metavar="N", help="default: 10")
    varied.add_argument("--seed", type=whole_number, default=0, metavar="S", help="default: 0")
    varied.add_argument("--first", type=whole_number, default=0, metavar="K", help="default: 0")
    varied.add_argument("--heads", choices=["ssd", "yolo"], default="ssd", help="default: ssd")
    varied.add_argument("--keep", type=Path, metavar="DIR", help="write the releases here")
    for simple in (catalogue, golden):
        commands.add_parser(simple.__name__, help=simple.__doc__).set_defaults(run=simple)
    options = parser.parse_args()
    try:
        return int(options.run(options) or ExitCode.PASS)
    except UsageError as error:
        print(error, file=sys.stderr)
        return ExitCode.MISUSE
    except ConversionError as error:
        print(f"TensorFlow cannot write a checkpoint. {error} Reinstall it.", file=sys.stderr)
        return ExitCode.MISUSE


def release(options: argparse.Namespace) -> None:
    """write one release into an empty folder"""
    name = options.model or DEFAULT_MODEL
    if name not in SPECS:
        raise UsageError(f"There is no model {name!r}. Choose from {', '.join(SPECS)}.")
    spec = SPECS[name]
    recipe = recipe_for(options.faults, spec) if options.faults else None
    if options.paths:
        paths = _chosen(options.paths, spec)
    else:
        paths = [reference_path(spec)] if recipe else default_paths(spec)
    _require([*paths, recipe.path] if recipe else paths)
    with closing(start_converter()) as converter:
        source = write_release(options.folder, spec, options.seed, paths, converter)
        if recipe:
            plant(options.folder, source, recipe, converter)


def faults(options: argparse.Namespace) -> ExitCode:
    """plant every fault, and print whether ssdgate finds it and names its cause"""
    from generators.faults.table import run_table  # slow to import, and only needed here

    return run_table(options.models, options.seeds, options.keep)


def repairs(options: argparse.Namespace) -> ExitCode:
    """repair every fault that can be repaired, and judge each result on its bare runtime"""
    from generators.faults.repairs import run_repairs

    return run_repairs(options.models, options.seeds, options.faults, options.keep)


def variety(options: argparse.Namespace) -> ExitCode:
    """draw unusual but healthy releases, and confirm that ssdgate passes them unchanged"""
    from generators.variety.running import run_variety

    if not options.count:
        raise UsageError("--count must be at least 1.")
    numbers = range(options.first, options.first + options.count)
    return run_variety(options.seed, numbers, options.keep, yolo=options.heads == "yolo")


def toolchain(options: argparse.Namespace) -> None:
    """write a release of each model, so that every export path is tested"""
    chosen = _chosen(options.paths or ["*"])
    _require([PATHS["frozen_graph"]])

    def write_group(names: list[str]) -> None:
        work = {name: [path for path in chosen if name in path.models] for name in names}
        with closing(start_converter()) as converter:
            for name in filter(work.get, names):
                write_release(options.folder / name, SPECS[name], 0, work[name], converter)

    with ThreadPoolExecutor() as threads:
        list(threads.map(write_group, _GROUPS))


def catalogue(options: argparse.Namespace) -> None:
    """list the models, the paths and the faults"""
    print("Models (* is the default):")
    for spec in SPECS.values():
        print(f" {'*' if spec.name == DEFAULT_MODEL else ' '} {spec.name:<28}{spec.summary}")
    print("\nPaths (* are the default):")
    for path in PATHS.values():
        is_default = path.name in DEFAULT_PATHS + DEFAULT_YOLO_PATHS
        print(f" {'*' if is_default else ' '} {path.name:<28}{path.summary}")
    print("\nFaults:")
    for cause, fault in FAULTS.items():
        print(f"   {cause:<28}{fault.summary}")
    print("\nFaults of the YOLO models:")
    for cause, fault in YOLO_FAULTS.items():
        print(f"   {cause:<28}{fault.summary}")


def golden(options: argparse.Namespace) -> None:
    """rewrite golden/ from the oracle"""
    for spec in SPECS.values():
        write_golden(make_examples(build_model(spec, 0)).golden, GOLDEN / f"{spec.name}.json")
        print(f"Rewrote golden/{spec.name}.json")


def _chosen(patterns: Sequence[str], spec: Spec | None = None) -> list[ExportPath]:
    paths = [path for path in PATHS.values() if spec is None or path.can_export(spec)]
    for pattern in patterns:
        if not any(fnmatchcase(path.name, pattern) for path in paths):
            which = f"No path for {spec.name}" if spec else "No path"
            raise UsageError(f"{which} matches {pattern!r}. See `ssdgate generate --list`.")
    return [path for path in paths if any(fnmatchcase(path.name, glob) for glob in patterns)]


def _require(paths: Sequence[ExportPath]) -> None:
    if missing := sorted({name for path in paths for name in missing_packages(path)}):
        needed = install(*map(extra_for, missing))
        raise UsageError(f"Generating this needs {' and '.join(missing)}. {needed}")
