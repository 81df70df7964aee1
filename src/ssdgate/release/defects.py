"""Known defects of converters. Only `ssdgate toolchain` treats them as expected failures."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet

from ssdgate.release import stored


class Defect(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: str
    versions: dict[str, str]  # of the packages that made the file
    symptom: str  # a regular expression
    time_limit: float | None = None  # how long to wait for a converter that is known to hang
    cause: str
    workaround: str


class _Defects(msgspec.Struct, forbid_unknown_fields=True):
    schema: int
    defect: tuple[Defect, ...] = ()


def read_defects(path: Path) -> tuple[Defect, ...]:
    return stored.load(path, _Defects, "toml", fix="Follow the other entries.").defect


def find_defect(defects: Iterable[Defect], path: str, versions: Mapping[str, str]) -> Defect | None:
    for defect in defects:
        if defect.path == path and all(
            name in versions and SpecifierSet(wanted).contains(versions[name], prereleases=True)
            for name, wanted in defect.versions.items()
        ):
            return defect
    return None
