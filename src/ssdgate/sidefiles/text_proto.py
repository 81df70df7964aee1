"""Text-format protobuf, read without its schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from google.protobuf.text_format import ParseError, Tokenizer

from ssdgate.base import limits
from ssdgate.sidefiles.text import decode

T = TypeVar("T")

_CLOSERS = {"{": "}", "<": ">"}
# A string in the curly quotes that a word processor or a web page puts in.
_TYPOGRAPHIC = re.compile(
    '(:\\s*)[\u201c\u201e\u2018\u00ab]([^"\n]*?)[\u201d\u201c\u2019\u00bb](?!\\w)'
)


@dataclass
class Message:
    scalars: dict[str, list[str]] = field(default_factory=dict)
    messages: dict[str, list["Message"]] = field(default_factory=dict)

    def child(self, path: str) -> "Message":
        """Return the message at a dotted path, or an empty message if there is none."""
        name, _, rest = path.partition(".")
        found = self.messages.get(name, [Message()])[-1]
        return found.child(rest) if rest else found

    def values(self, name: str, kind: Callable[[str], T]) -> list[T]:
        try:
            return [kind(value) for value in self.scalars.get(name, [])]
        except ValueError:
            raise ValueError(f"{name} is {self.scalars[name]}, which is not a number") from None

    def value(self, name: str, kind: Callable[[str], T], default: T) -> T:
        return [default, *self.values(name, kind)][-1]


def boolean(text: str) -> bool:
    return text.lower() in ("true", "t", "1")


def number(text: str) -> float:
    return float(text.removesuffix("f"))


def first_message(head: bytes) -> str | None:
    """Return the name of the message that the file starts with. A README starts with none."""
    lines = (line.partition("#")[0] for line in decode(head).splitlines())
    opening = re.match(r"(\w+)\s*(?::\s*)?[{<]", " ".join(lines).lstrip())
    return opening[1] if opening else None


def parse(text: str) -> Message:
    tokens = Tokenizer(_TYPOGRAPHIC.sub(r'\1"\2"', text).splitlines())
    try:
        return _message(tokens, "", 0)
    except ParseError as error:
        raise ValueError(str(error)[:200]) from error


def _message(tokens: Tokenizer, closer: str, depth: int) -> Message:
    if depth > limits.NESTING:
        raise ValueError(f"it nests more than {limits.NESTING} deep")
    message = Message()
    while not (tokens.TryConsume(closer) if closer else tokens.AtEnd()):
        if tokens.AtEnd():
            raise ValueError("a brace is never closed")
        name = tokens.ConsumeIdentifier()
        tokens.TryConsume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                _field(tokens, message, name, depth)
        else:
            _field(tokens, message, name, depth)
    return message


def _field(tokens: Tokenizer, message: Message, name: str, depth: int) -> None:
    token = tokens.token
    if token in _CLOSERS:
        tokens.NextToken()
        message.messages.setdefault(name, []).append(_message(tokens, _CLOSERS[token], depth + 1))
    elif token.startswith(("'", '"')):
        message.scalars.setdefault(name, []).append(_string(tokens))
    elif re.match(r"[\w.+-]", token):
        message.scalars.setdefault(name, []).append(token)
        tokens.NextToken()
    else:
        raise tokens.ParseError(f"{name} has no value.")
    if not tokens.TryConsume(","):
        tokens.TryConsume(";")


def _string(tokens: Tokenizer) -> str:
    token = tokens.token
    try:
        return str(tokens.ConsumeString())
    except ParseError:
        if len(token) < 2 or token[-1] != token[0]:
            raise
    # A Windows path, whose backslashes are not escapes.
    if tokens.token is token:
        tokens.NextToken()
    return str(token[1:-1])
