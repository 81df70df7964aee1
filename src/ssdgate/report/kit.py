"""The result of `ssdgate kit`."""

import shlex
from pathlib import Path

import msgspec
from rich.console import Console
from rich.text import Text

from ssdgate.base.findings import Outcome
from ssdgate.base.wording import plural
from ssdgate.report.code.languages import LANGUAGES
from ssdgate.report.model import Verdict
from ssdgate.report.terminal import STYLES, plain

_NOTHING_FOUND = (
    "The model found nothing, so the vectors do not test postprocess. Give --images a folder of "
    "photos that show its objects."
)


class Code(msgspec.Struct, frozen=True, kw_only=True):
    """The source files for one model."""

    artifact: str
    files: dict[str, Path] = {}  # by language
    guesses: tuple[str, ...] = ()
    detections: int = 0  # in its vectors
    problem: str | None = None  # why none was written


class Kit(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Verdict  # "fail" if something that was asked for could not be written
    images: tuple[Path, ...] = ()
    code: tuple[Code, ...] = ()


def show(kit: Kit, console: Console) -> None:
    def say(word: str, outcome: Outcome, name: object, *lines: str) -> None:
        title = Text.assemble((word, STYLES[outcome]), " ", plain(str(name), "bold"))
        for line in (title, *(plain(f"  {line}") for line in lines)):
            console.print(line, soft_wrap=True)

    for code in kit.code:
        if code.problem:
            say("NOT WRITTEN", Outcome.FAIL, f"code for {code.artifact}", code.problem)
            continue
        notes = [f"GUESS: {guess}" for guess in code.guesses]
        notes += [] if code.detections else [_NOTHING_FOUND]
        say(
            "WROTE",
            Outcome.PASS,
            f"code for {code.artifact}",
            *map(str, code.files.values()),
            *notes,
        )
    if languages := {name: LANGUAGES[name] for code in kit.code for name in code.files}:
        console.print("To test a source file against its vectors, run this in its folder:")
        for name, language in languages.items():
            console.print(plain(f"  {name:<12}{language.command}"), soft_wrap=True)
    if kit.images:
        folder = kit.images[0].parent
        say(
            "WROTE",
            Outcome.PASS,
            f"{plural(len(kit.images), 'test image')} to {folder}",
            "Run your application on them, and save a row for each detection:",
            "  image,label,score,xmin,ymin,xmax,ymax",
            f"Then give `ssdgate check` the model, with --images {shlex.quote(str(folder))} "
            "--detections FILE.",
        )
    if kit.images and not kit.code:
        console.print(f"\nFor source code too, add --language with one of {', '.join(LANGUAGES)}.")
