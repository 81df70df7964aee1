"""The versions of the toolchain, as its own modules report them."""

import importlib


def of(packages: list[str]) -> dict[str, str]:
    return {name: importlib.import_module(name).__version__.split("-")[0] for name in packages}
