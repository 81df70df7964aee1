"""The pass over a release's pictures that every suite draws on."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from ssdgate.base.errors import InternalError
from ssdgate.base.findings import Cause
from ssdgate.formats.backend import Runtime
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.lineage import predecessors
from ssdgate.release.release import Export, Release
from ssdgate.release.request import RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.refusals import UndecidedRefusalError
from ssdgate.survey import lanes
from ssdgate.survey.drawings import Drawings
from ssdgate.survey.lending import lend_decoding
from ssdgate.survey.measurements import Measurements
from ssdgate.survey.pooling import SAMPLE, Pool
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, tolerance_between
from ssdgate.survey.subject import Subject
from ssdgate.survey.tolerance import Tolerance, overridden

Progress = Callable[[str, int, int], None]  # stage, done, total
_REPLAYED_WHOLE, _THEN_EVERY = 32, 64  # of the pictures; see `Pool.skimmed`


class Survey:
    def __init__(
        self, release: Release, worker_for: Callable[[Runtime, RuntimeCommand | None], Worker]
    ) -> None:
        def subject_of(export: Export) -> Subject:
            runtime = export.artifact.runtime
            runner = Runner(export, worker_for(runtime, export.runtime)) if runtime else None
            return Subject(self, export, runner, export.artifact.problem)

        self.release = release
        self.subjects = [subject_of(export) for export in release.exports]
        self.kin = [subject for subject in self.subjects if subject.export.family == 0]
        self.earlier = {
            t: subject_of(t) for t in (release.baseline.exports if release.baseline else ())
        }
        replaced = predecessors(release)
        for subject in (s for s in self.subjects if s.export in replaced):
            subject.previous = self.earlier[replaced[subject.export]]
        self.generated = not release.images
        self.shares_machine = False  # with other xdist workers
        self.reference: Subject | None = None
        self.pictures = 0
        self.sample: list[Picture] = []  # the first few, for checks that run the models again
        self.unreadable: list[str] = []
        self._probes: dict[Subject, Reading] = {}
        self._surveyed: set[Subject] = set()
        self._broke_off = False

    def cover(self, wanted: Sequence[Subject], progress: Progress = lambda *_: None) -> None:
        """Survey `wanted`, and only what else they need. Under xdist that is one export."""
        if self._broke_off:
            raise InternalError("The survey broke off, so its statistics are incomplete.")
        if self._surveyed and self._surveyed.issuperset(wanted):
            return
        self._broke_off = True
        progress("Loading the models", 0, 0)
        fresh = [s for s in self.prepare(wanted) if s not in self._surveyed]
        for subject, measured in self._measure(fresh, progress).items():
            subject.measured = measured
        self._surveyed.update(fresh)
        self._broke_off = False

    def open_pictures(self, unreadable: list[str], threads: int = 1) -> Iterator[Picture]:
        yield from default_pictures() if self.generated else ()
        opening = (partial(self._open, *image) for image in self.release.images.items())
        ahead = (future.result for future in lanes.in_order(opening, threads))
        for picture in ahead if threads > 1 else opening:
            try:
                yield picture()
            except UnreadableImageError as error:
                unreadable.append(str(error))

    def _open(self, name: str, path: Path) -> Picture:
        return open_picture(path, name, needed=self._longest_side)

    @cached_property
    def _longest_side(self) -> int:
        exports = (*self.release.exports, *self.earlier)
        return max((max(e.contract.size.value) for e in exports if e.contract), default=0)

    @cached_property
    def probe_pictures(self) -> list[Picture]:
        """Two of the user's too, since a model with a threshold finds nothing in the others."""
        photos = () if self.generated else islice(self.open_pictures([]), 2)
        return [black_picture(), *default_pictures()[:2], *photos]

    @cached_property
    def drawings(self) -> Drawings:
        return Drawings(self.reference.runner if self.reference else None)

    @cached_property
    def scratch(self) -> Path:
        """For images that fuzzing finds. Not the current folder, which may be the release."""
        return Path(tempfile.mkdtemp(prefix="ssdgate-images-"))

    @property
    def has_one_model(self) -> bool:
        """Copies count as one model, and a file that ssdgate can never run does not count."""
        artifacts = (subject.export.artifact for subject in self.subjects)
        counted = (a for a in artifacts if not (a.problem and a.problem.cause is Cause.CANNOT_RUN))
        return len({artifact.fingerprint for artifact in counted}) <= 1

    @property
    def first_picture(self) -> Picture:
        return self.sample[0] if self.sample else black_picture()

    def class_names(self) -> dict[int, str]:
        runner = self.reference.runner if self.reference else None
        return self.release.class_names(*(runner.class_counts if runner else ()))

    def prepare(self, wanted: Sequence[Subject]) -> list[Subject]:
        """Load these and what they need, and learn how each decodes its heads."""
        previous = [subject.previous for subject in wanted if subject.previous]
        self._start([*wanted, *previous, self.kin[0]])
        # A reference that the user chose is never replaced by another.
        for candidate in self.kin[:1] if self.release.request.reference else self.kin:
            self._start([candidate])
            if not candidate.problem:
                self.reference = candidate
                break
        needed = [self.reference or self.kin[0], *self._stand_in(), *wanted]
        for release, group, users in (
            (self.release, self.kin, needed),
            (self.release.baseline, [*self.earlier.values()], previous),
        ):
            if release and any(s.runner and s.runner.detector.outputs is None for s in users):
                self._start(group)  # any of them may lend its anchors
                lend_decoding(release, {s: self._probes[s] for s in group if s in self._probes})
        return [*dict.fromkeys([*needed, *(previous if self.release.truth else ())])]

    def _stand_in(self) -> list[Subject]:
        """The exports whose weights may stand for a reference's that cannot be read."""
        runner = self.reference.runner if self.reference else None
        if runner is None or runner.detector.kernels():
            return []
        readable = (s for s in self.kin if s.runner and s.runner.detector.kernels())
        floats = [s for s in readable if s.runner and not s.runner.detector.precision.quantized]
        self._start(floats)
        return floats

    def _start(self, subjects: Sequence[Subject]) -> None:
        cold = dict.fromkeys(subject for subject in subjects if subject not in self._probes)
        probes = self.probe_pictures
        self._probes |= lanes.collect(lanes.submit(cold, partial(self._probe, probes)))

    def _probe(self, probes: Sequence[Picture], runner: Runner) -> Reading:
        """Start a model, and return its reading of the first probe."""
        try:
            return runner.start(probes)[0]
        except UndecidedRefusalError:
            # If it runs on any other image, the worker blames the file for the next refusal.
            for picture in islice(self.open_pictures([]), SAMPLE):
                with contextlib.suppress(UndecidedRefusalError):
                    runner.read(picture)
                    break
            else:
                raise
        return runner.start(probes)[0]

    def tolerance(self, reference: Runner, own: Runner) -> Tolerance:
        usual = tolerance_between(reference, own, generated=self.generated)
        return overridden(usual, self.release.config.settings)

    def _measure(self, fresh: Sequence[Subject], progress: Progress) -> dict[Subject, Measurements]:
        reference, pools = self.reference, {}
        for subject, runner in ((s, s.runner) for s in fresh if s.runner):
            compared = subject in self.kin and subject is not reference
            theirs = reference.runner if reference and compared else None
            tolerance = self.tolerance(theirs, runner) if theirs else None
            pools[subject] = Pool(runner, tolerance, self.release.truth)
        self.pictures, self.sample, self.unreadable = 0, [], []
        total = len(self.release.images or default_pictures())
        # A flat frame must keep the contract, but its quantization noise would skew the pool.
        black, earlier = black_picture(), None
        running = [*dict.fromkeys([*filter(None, [reference]), *fresh])]
        replicas = 1 if self.shares_machine else lanes.replicas_for(running, total)
        pictures = chain([black], self.open_pictures(self.unreadable, replicas))
        for picture, readings in lanes.read_all(running, pictures, replicas):
            if self.pictures >= _REPLAYED_WHOLE and self.pictures % _THEN_EVERY:
                readings = {
                    s: pools[s].skimmed(picture, r) if s in pools else r
                    for s, r in readings.items()
                }
            expected = readings.get(reference) if reference else None
            for pool, own in ((pools[s], readings[s]) for s in pools if s in readings):
                if picture is black:
                    pool.validate(picture, own)
                else:
                    pool.add(picture, own, expected, earlier)
            earlier = expected
            if picture is not black:
                self.pictures += 1
                self.sample = [*self.sample, picture][:SAMPLE]
            if self.pictures < _REPLAYED_WHOLE or not self.pictures % SAMPLE:
                progress("Running the images", self.pictures, total)
        return {subject: pool.measurements() for subject, pool in pools.items()}
