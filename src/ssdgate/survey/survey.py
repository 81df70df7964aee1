"""The one pass over a release's pictures that every suite draws on."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ssdgate.detection.types import CONFIDENT
from ssdgate.errors import InternalError
from ssdgate.findings import ArtifactError
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.release import Release
from ssdgate.request import RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.lending import lend_decoding
from ssdgate.survey.observed import Observed
from ssdgate.survey.runner import Reading, Runner, limits_for

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # stage, done, total

_SAMPLE = 8


class Survey:
    def __init__(
        self, release: Release, worker_for: Callable[[str, RuntimeCommand | None], Worker]
    ) -> None:
        self.release = release
        self.observed = [Observed(t, problem=t.artifact.problem) for t in release.targets]
        for observed in self.observed:
            detector, contract = observed.target.artifact.detector, observed.target.contract
            if detector and contract:
                worker = worker_for(detector.runtime, observed.target.runtime)
                observed.runner = Runner(observed.target.artifact, contract, worker)
        self.kin = [observed for observed in self.observed if observed.target.family == 0]
        self.generated = not release.images
        self.reference: Observed | None = None
        self.pictures = 0
        self.sample: list[Picture] = []  # the first few, for checks that run the models again
        self.unreadable: list[str] = []
        self.reference_is_confident = False
        self._started = self._finished = False

    def run_once(self, progress: Progress) -> None:
        if not self._started:
            self._started = True
            self._run(progress)
            self._finished = True
        if not self._finished:
            raise InternalError("The survey broke off, so its statistics are incomplete.")

    def class_names(self) -> dict[int, str]:
        counts: list[int | None] = [n for o in self.kin if o.runner for n in o.runner.class_counts]
        return next(filter(None, map(self.release.class_names, counts or [None])), {})

    def _run(self, progress: Progress) -> None:
        black, scenes = black_picture(), default_pictures()
        progress("Loading the models", 0, 0)
        probes = self._each(lambda _, runner: runner.start([black, *scenes[:2]])[0])
        lend_decoding(self.release, {o: probes[o] for o in self.kin if o in probes})
        self._choose_reference()
        # A flat frame must keep the contract, but its quantization noise would skew the pool.
        earlier = self._observe(black)
        total = len(self.release.images or scenes)
        for picture in iter(scenes) if self.generated else self._open_images():
            progress("Running the images", self.pictures + len(self.unreadable), total)
            readings = self._observe(picture)
            self._compare(readings, earlier)
            earlier = readings
            self.pictures += 1
            if len(self.sample) < _SAMPLE:
                self.sample.append(picture)

    def _open_images(self) -> Iterator[Picture]:
        for name, path in self.release.images.items():
            try:
                yield open_picture(path, name)
            except UnreadableImageError as error:
                self.unreadable.append(str(error))

    def _each(self, work: Callable[[Observed, Runner], T]) -> dict[Observed, T]:
        """Do `work` for every target that still runs: workers side by side, each one's in turn."""
        queues: dict[Worker, list[tuple[Observed, Runner]]] = defaultdict(list)
        for observed in self.observed:
            if observed.runner and not observed.problem:
                queues[observed.runner.worker].append((observed, observed.runner))
        results = {}

        def drain(queue: list[tuple[Observed, Runner]]) -> None:
            for observed, runner in queue:
                try:
                    results[observed] = work(observed, runner)
                except ArtifactError as error:
                    observed.problem = error

        with ThreadPoolExecutor() as threads:
            list(threads.map(drain, queues.values()))
        return results

    def _choose_reference(self) -> None:
        # A reference that the user chose is never replaced by another.
        eligible = self.kin[:1] if self.release.request.reference else self.kin
        self.reference = next((o for o in eligible if not o.problem), None)
        if not (self.reference and self.reference.runner):
            return
        for observed in self.kin:
            if observed.runner and observed is not self.reference:
                tolerance = limits_for(
                    self.reference.runner, observed.runner, generated=self.generated
                )
                observed.comparison = Comparison(tolerance)

    def _observe(self, picture: Picture) -> dict[Observed, Reading]:
        return self._each(partial(_read_and_note, picture))

    def _compare(self, readings: dict[Observed, Reading], earlier: dict[Observed, Reading]) -> None:
        reference = readings.get(self.reference) if self.reference else None
        if self.reference is None or reference is None or reference.violations:
            return
        scored = reference.heads or reference.detections
        if scored and scored.scores.max() >= CONFIDENT:
            self.reference_is_confident = True
        for observed, reading in readings.items():
            if observed.comparison and not reading.violations:
                observed.comparison.add(reference, reading, earlier.get(self.reference))


def _read_and_note(picture: Picture, observed: Observed, runner: Runner) -> Reading:
    reading = runner.read(picture)
    observed.note(picture.name, reading)
    return reading


@dataclass(frozen=True)
class Subject:
    """What a test is about: one target, within the survey of its release."""

    survey: Survey
    observed: Observed

    @property
    def name(self) -> str:
        return self.observed.target.name
