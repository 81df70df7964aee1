"""Rewrites the JSON Schemas in docs/ from the types that read and write those files."""

import json
from pathlib import Path

import msgspec

from ssdgate.release.settings import Settings
from ssdgate.report.model import Report

SCHEMAS: dict[str, type] = {"report.schema.json": Report, "config.schema.json": Settings}


def schema_text(kind: type) -> str:
    schema = msgspec.json.schema(kind)
    # This default is the current version, which would change the schema with every release.
    schema["$defs"][kind.__name__]["properties"].get("ssdgate", {}).pop("default", None)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"


if __name__ == "__main__":
    for name, kind in SCHEMAS.items():
        (Path(__file__).parents[1] / "docs" / name).write_text(schema_text(kind))
