"""The Object Detection API's pipeline.config, read without its schema."""

import re
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.text_format import ParseError, Tokenizer

from ssdgate.formats.artifact import IMAGENET, MEAN_SUBTRACTED, SIGNED_UNIT, Scaling

# Each feature extractor normalizes in its own `preprocess`; the config only names it.
_SCALINGS = {
    "efficientnet": IMAGENET,
    "resnet": MEAN_SUBTRACTED,
    "mobilenet": SIGNED_UNIT,
    "mobiledet": SIGNED_UNIT,
    "inception": SIGNED_UNIT,
}


@dataclass(frozen=True)
class Pipeline:
    scaling: Scaling | None
    size: tuple[int, int] | None


def is_pipeline(head: bytes) -> bool:
    return re.search(rb"^\W*model:?\s*\{\s*(#.*\s*)*ssd:?\s*\{", head, re.MULTILINE) is not None


def read_pipeline(path: Path) -> Pipeline:
    values = _flatten(path.read_text("utf-8-sig", errors="replace"))
    extractor = values.get("model.ssd.feature_extractor.type", "")
    resizer = "model.ssd.image_resizer."
    longest = values.get(f"{resizer}keep_aspect_ratio_resizer.max_dimension", "")
    height = values.get(f"{resizer}fixed_shape_resizer.height", longest)
    width = values.get(f"{resizer}fixed_shape_resizer.width", longest)
    return Pipeline(
        scaling=next((s for family, s in _SCALINGS.items() if family in extractor), None),
        size=(int(height), int(width)) if height.isdigit() and width.isdigit() else None,
    )


def _flatten(text: str) -> dict[str, str]:
    """Values by dotted path. A repeated field keeps its last value."""
    tokens, values = Tokenizer(text.splitlines()), {}
    scope: list[str] = []
    name = previous = ""
    while not tokens.AtEnd():
        token = tokens.token
        if token == "{":
            scope.append(name)
        elif token == "}":
            if not scope:
                raise ParseError("a closing brace has no opening one")
            scope.pop()
        elif previous == ":":
            values[".".join([*scope, name])] = token.strip("'\"")
        elif token != ":":
            name = token
        previous = token
        tokens.NextToken()
    return values
