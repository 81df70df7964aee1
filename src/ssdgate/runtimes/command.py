"""A command that starts Python, here or on another machine, to host one runtime."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RuntimeCommand:
    name: str
    command: str
    folder: Path  # where it is run

    def __post_init__(self) -> None:
        from ssdgate.runtimes.registry import runtimes  # here, so that the plugin loads no NumPy

        if self.name not in runtimes() or not self.words:
            raise ValueError(
                f"name one of {', '.join(runtimes())} and a Python command, "
                "as in tflite='ssh pi python3'"
            )

    @classmethod
    def parse(cls, text: str) -> "RuntimeCommand":
        name, _, command = text.partition("=")
        return cls(name, command, Path.cwd())

    @property
    def words(self) -> list[str]:
        # On Windows a backslash separates folders.
        escaped = self.command.replace("\\", "\\\\") if os.name == "nt" else self.command
        words = shlex.split(escaped)
        return [*map(os.path.expanduser, words[:1]), *words[1:]]
