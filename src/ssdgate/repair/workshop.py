"""The children that repairs need: workers that run models, and one that edits and converts them."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ssdgate.base.errors import CannotError
from ssdgate.formats.backend import Backend
from ssdgate.formats.edits import Edit
from ssdgate.formats.identify import format_of, read_head
from ssdgate.formats.recipe import Recipe
from ssdgate.gate import child, messages
from ssdgate.release.request import Request
from ssdgate.report.model import Report
from ssdgate.report.pictures import Exhibit
from ssdgate.runtimes.converter import Converter, time_limit
from ssdgate.survey.session import Session

T = TypeVar("T")
# It yields each request that it wants gated, so that many jobs can share one run of the suites.
Job = Generator[Request, Report, T]


class Workshop:
    def __init__(self, scratch: Path, on_progress: Callable[[messages.Progress], None]) -> None:
        self._scratch, self._on_progress = scratch, on_progress
        self._converter = Converter("ssdgate.formats", scratch=self.new_folder())
        self.session = Session(())
        self.claims = contextlib.ExitStack()  # the output folders, which are released at the end
        self.exhibits: Sequence[Exhibit] = ()  # of the last run of the suites

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def mend(self, backend: Backend, path: Path, edit: Edit) -> Any:
        return self.call(backend, "mending.mend", path, edit)

    def export(self, backend: Backend, recipe: Recipe) -> None:
        self.call(backend, "exporting.export", recipe)

    def call(self, backend: Backend, function: str, *arguments: object) -> Any:
        if backend.tools is None:
            raise CannotError("ssdgate cannot change files of its format.")
        self._on_progress(messages.Progress("Writing the models", 0, 0))
        name = f"{backend.tools.package}.{function}"
        return self._converter.call(name, *arguments, limit=limit_for(*arguments))

    def copy(self, backend: Backend, path: Path) -> Path:
        """With its weights, in a new folder."""
        folder = self.new_folder()
        for file in (path, *backend.companions(path)):
            (target := folder / file.relative_to(path.parent)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
        return folder / path.name

    def run(self, jobs: Sequence[Job[T]]) -> list[T]:
        results: dict[Job[T], T] = {}
        replies: dict[Job[T], Any] = dict.fromkeys(jobs)
        while replies:
            requests = {}
            for job, reply in replies.items():
                try:
                    requests[job] = job.send(reply)
                except StopIteration as ending:
                    results[job] = ending.value
            replies = {}
            if requests:
                gated = child.run_suites([*requests.values()], self._on_progress)
                replies, self.exhibits = (
                    dict(zip(requests, gated.reports, strict=True)),
                    gated.exhibits,
                )
        return [results[job] for job in jobs]

    def close(self) -> None:
        with self.claims:
            self._converter.close()
            self.session.close()


def limit_for(*arguments: object) -> float:
    """Return the time limit of a converter's job, from the models and images that it is given."""
    recipes = [argument for argument in arguments if isinstance(argument, Recipe)]
    given = (*arguments, *(recipe.source.path for recipe in recipes))
    size = 0
    for model in (path for path in given if isinstance(path, Path) and path.is_file()):
        backend = format_of(model, read_head(model))
        weights = backend.companions(model) if backend else []
        size += sum(file.stat().st_size for file in (model, *weights))
    pixels = sum(image.shape[0] * image.shape[1] for recipe in recipes for image in recipe.pixels)
    return time_limit(size, pixels)


@contextlib.contextmanager
def open_workshop(
    on_progress: Callable[[messages.Progress], None] = lambda progress: None,
) -> Iterator[Workshop]:
    with (
        tempfile.TemporaryDirectory(prefix="ssdgate-") as scratch,
        contextlib.closing(Workshop(Path(scratch), on_progress)) as workshop,
    ):
        yield workshop
