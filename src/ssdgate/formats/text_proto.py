"""Text-format protobuf, read without its schema."""

import re
from collections.abc import Iterator

from google.protobuf.text_format import Tokenizer


def first_message(head: bytes) -> str | None:
    """The name that opens the file. A README that merely quotes a config opens otherwise."""
    lines = (
        line.partition("#")[0] for line in head.decode("utf-8-sig", errors="replace").splitlines()
    )
    opening = re.match(r"\s*(\w+)\s*:?\s*\{", " ".join(lines))
    return opening[1] if opening else None


def read_fields(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each message's dotted path and scalar fields. A repeated field keeps its last value."""
    tokens = Tokenizer(text.splitlines())
    scope: list[tuple[str, dict[str, str]]] = []
    name = previous = ""
    while not tokens.AtEnd():
        token = tokens.token
        if token == "{":
            scope.append((name, {}))
        elif token == "}":
            if not scope:
                raise ValueError("a closing brace has no opening one")
            yield ".".join(outer for outer, _ in scope), scope[-1][1]
            scope.pop()
        elif previous == ":" and scope:
            scope[-1][1][name] = token.strip("'\"")
        elif token != ":":
            name = token
        previous = token
        tokens.NextToken()
    if scope:
        raise ValueError(f"the brace after {scope[-1][0]} is never closed")
