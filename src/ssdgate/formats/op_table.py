"""The features of each release of each runtime, as collected by `python -m tools.op_tables`.

A feature is an operator, an attribute (`Cast.Truncate`), a TFLite operator with its version
(`CONV_2D 5`), an OpenVINO operator set, or an IR version.
"""

from functools import cache, cached_property
from pathlib import Path

import msgspec
from packaging.version import Version

IGNORES_UNKNOWN_ATTRIBUTES = "ignores unknown attributes"


class Table(msgspec.Struct, dict=True):
    added: dict[str, list[str]]  # by release, oldest first
    removed: dict[str, list[str]]
    families: dict[str, list[str]] = {}  # operators, by the TensorFlow module that wraps them
    defaults: dict[str, str] = {}  # of attributes, serialized, in hexadecimal

    @cached_property
    def since(self) -> dict[str, str]:
        return {f: release for release, added in reversed(self.added.items()) for f in added}

    def features_of(self, version: Version) -> set[str]:
        features: set[str] = set()
        for release in (release for release in self.added if Version(release) <= version):
            features.update(self.added[release])
            features.difference_update(self.removed[release])
        return features


def file_of(runtime: str) -> Path:
    return Path(__file__).parent / runtime / "op_table.json"


@cache
def table_of(runtime: str) -> Table:
    return msgspec.json.decode(file_of(runtime).read_bytes(), type=Table)
