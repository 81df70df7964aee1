"""Reads the manual's section on each cause, and prints it for `ssdgate explain`."""

import difflib
import re
import textwrap
from dataclasses import dataclass
from itertools import groupby

from rich.console import Console
from rich.text import Text

from ssdgate.base import bundle
from ssdgate.base.errors import UsageError

_PAGE = bundle.ROOT / "docs" / "causes.md"
_SECTION = re.compile(r"^## ([^\n]+)|^### `([\w-]+)`\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\[([^][]+)\]\(([^)]+)\)")
_MAX_WIDTH = 100
_MAX_SUGGESTIONS = 5


@dataclass(frozen=True)
class Explanation:
    cause: str
    group: str  # the heading that its section stands under
    summary: str
    paragraphs: tuple[str, ...]  # each on one line


def explanations() -> list[Explanation]:
    """Return the explanation of every cause, in the order of the manual."""
    found, group = [], ""
    for heading, cause, body in _SECTION.findall(_PAGE.read_text("utf-8")):
        group = heading or group
        if cause:
            summary, *paragraphs = map(_without_markup, body.strip().split("\n\n"))
            found.append(Explanation(cause, group, summary, tuple(paragraphs)))
    return found


def find(words: str) -> list[Explanation]:
    """Return the cause with this id, or else the causes whose symptom has these words."""
    known = {explanation.cause: explanation for explanation in explanations()}
    wanted = " ".join(words.casefold().split())
    # A report shows the id in brackets, and Python's name for it has underscores.
    name = re.sub("[ _]", "-", wanted.strip("[]`"))
    if name in known:
        return [known[name]]
    if found := [e for e in known.values() if wanted in e.paragraphs[0].casefold()]:
        return found
    near = [cause for cause in known if name and name in cause][:_MAX_SUGGESTIONS]
    near = near or difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    raise UsageError(f"No cause or symptom matches {words!r}.{hint} `ssdgate explain` lists them.")


def show(explanation: Explanation, console: Console) -> None:
    blocks = (f"{explanation.cause}: {explanation.summary}", *explanation.paragraphs)
    text = Text("\n\n".join(_wrapped(block, console) for block in blocks))
    text.highlight_regex(r"(?m)\A[\w-]+|(?<=\n\n)(Symptom|Proof|Fix)\.", "bold")
    text.highlight_regex(r"`[^`]+`", "cyan")
    console.print(text, soft_wrap=True)


def show_list(listed: list[Explanation], console: Console) -> None:
    width = max(len(explanation.cause) for explanation in listed)
    for group, members in groupby(listed, key=lambda explanation: explanation.group):
        console.print(Text(group, "bold"))
        for member in members:
            line = _wrapped(f"  {member.cause:<{width}}  {member.summary}", console, width + 4)
            console.print(Text(line), soft_wrap=True)
        console.print()
    console.print(Text("`ssdgate explain CAUSE` prints its symptom, its proof and its fix."))


def _without_markup(paragraph: str) -> str:
    """Return a paragraph of Markdown as one line of text. Code keeps its backticks."""

    def spelt_out(link: re.Match[str]) -> str:
        return link[1] if link[2].startswith("#") else f"{link[1]} (docs/{link[2]})"

    return _LINK.sub(spelt_out, " ".join(paragraph.split())).replace("**", "")


def _wrapped(line: str, console: Console, indent: int = 0) -> str:
    """Wrap only at spaces, so that an option or a file name stays whole and can be pasted."""
    width = min(console.width, _MAX_WIDTH)
    return textwrap.fill(
        line, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
