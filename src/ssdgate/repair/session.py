"""The processes that repairs need: the pytest child, workers for models, and the converter."""

import contextlib
import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ssdgate.base.errors import CannotError
from ssdgate.evaluation.session import Session
from ssdgate.formats.edits import Edit
from ssdgate.formats.export_job import ExportJob
from ssdgate.formats.identify import format_of, read_head
from ssdgate.formats.model_file import FileFormat
from ssdgate.gate.child import OnProgress, Progress, Results, SuiteRunner, open_runner
from ssdgate.release.request import Task
from ssdgate.repair.working_copy import metadata_beside
from ssdgate.report.model import Report
from ssdgate.runtimes.converter import ConverterProcess, time_limit

T = TypeVar("T")
# A job yields each task that it wants checked, so that many jobs can share one run of the suites.
Job = Generator[Task, Report, T]


class RepairSession:
    def __init__(self, runner: SuiteRunner) -> None:
        self._runner = runner
        self.models = Session(())  # for repairs that read or run a model in this process
        self._converter = ConverterProcess("ssdgate.formats", scratch=self.new_folder())
        self.claims = contextlib.ExitStack()  # the output folders, which are released at the end
        self.last_run = Results([], [])

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._runner.scratch))

    def patch(self, file_format: FileFormat, path: Path, edit: Edit) -> Any:
        return self.call(file_format, "patching.patch", path, edit)

    def export(self, file_format: FileFormat, job: ExportJob) -> None:
        self.call(file_format, "exporting.export", job)

    def call(self, file_format: FileFormat, function: str, *arguments: object) -> Any:
        if file_format.tools is None:
            raise CannotError("ssdgate cannot change files of its format.")
        self._runner.on_progress(Progress("Writing the models"))
        name = f"{file_format.tools.package}.{function}"
        return self._converter.call(name, *arguments, limit=limit_for(*arguments))

    def stop_converter(self) -> None:
        """Free the converter's memory. It starts again if it is given another job."""
        self._converter.close()

    def copy_model(self, file_format: FileFormat, path: Path) -> Path:
        """Copy a model and its weight files to a new folder, and return the path of the copy."""
        folder = self.new_folder()
        for file in (path, *file_format.companions(path), *metadata_beside(path)):
            (target := folder / file.relative_to(path.parent)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
        return folder / path.name

    def run(self, jobs: Sequence[Job[T]]) -> list[T]:
        """Run the jobs side by side, and return the result of each."""
        results: dict[Job[T], T] = {}
        replies: dict[Job[T], Any] = dict.fromkeys(jobs)
        while replies:
            tasks = {}
            for job, reply in replies.items():
                try:
                    tasks[job] = job.send(reply)
                except StopIteration as ending:
                    results[job] = ending.value
            replies = {}
            if tasks:
                self.last_run = self._runner.run([*tasks.values()])
                replies = dict(zip(tasks, self.last_run.reports, strict=True))
        return [results[job] for job in jobs]

    def close(self) -> None:
        with self.claims:
            self._converter.close()
            self.models.close()


def limit_for(*arguments: object) -> float:
    """Return the time limit of a converter's job, from the models and images that it is given."""
    jobs = [argument for argument in arguments if isinstance(argument, ExportJob)]
    given = (*arguments, *(job.source.path for job in jobs))
    size = 0
    for model in (path for path in given if isinstance(path, Path) and path.is_file()):
        file_format = format_of(model, read_head(model))
        weights = file_format.companions(model) if file_format else []
        size += sum(file.stat().st_size for file in (model, *weights))
    pixels = sum(image.shape[0] * image.shape[1] for job in jobs for image in job.pixels)
    return time_limit(size, pixels)


@contextlib.contextmanager
def open_repair_session(on_progress: OnProgress | None = None) -> Iterator[RepairSession]:
    with open_runner(on_progress) as runner, contextlib.closing(RepairSession(runner)) as session:
        yield session
