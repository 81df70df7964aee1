"""The pass over a release's pictures that every suite draws on."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from ssdgate.base.errors import InternalError
from ssdgate.base.findings import Cause
from ssdgate.base.tolerances import Tolerance, overridden
from ssdgate.evaluation import scheduler
from ssdgate.evaluation.accumulator import SAMPLE, Accumulator
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.decoders import resolve_decoders
from ssdgate.evaluation.fuzz_cache import FuzzCache
from ssdgate.evaluation.measurements import Measurements
from ssdgate.formats.model_file import Runtime
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.baseline_pairs import predecessors
from ssdgate.release.release import Export, Release
from ssdgate.release.request import RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.refusals import UndecidedRefusalError
from ssdgate.subjects.model import ModelSubject, tolerance_between
from ssdgate.subjects.prediction import Prediction

Progress = Callable[[str, int, int], None]  # stage, done, total
_REPLAYED_WHOLE, _THEN_EVERY = 32, 64  # of the pictures; see `Accumulator.skimmed`


class Evaluation:
    def __init__(
        self, release: Release, worker_for: Callable[[Runtime, RuntimeCommand | None], Worker]
    ) -> None:
        def subject_of(export: Export) -> Case:
            runtime = export.model.runtime
            subject = ModelSubject(export, worker_for(runtime, export.runtime)) if runtime else None
            return Case(self, export, subject, export.model.problem)

        self.release = release
        self.cases = [subject_of(export) for export in release.exports]
        self.same_network = [case for case in self.cases if case.export.family == 0]
        self.earlier = {
            t: subject_of(t) for t in (release.baseline.exports if release.baseline else ())
        }
        replaced = predecessors(release)
        for case in (s for s in self.cases if s.export in replaced):
            case.previous = self.earlier[replaced[case.export]]
        self.generated = not release.images
        self.shares_machine = False  # with other xdist workers
        self.reference: Case | None = None
        self.pictures = 0
        self.sample: list[Picture] = []  # the first few, for checks that run the models again
        self.unreadable: list[str] = []
        self._probes: dict[Case, Prediction] = {}
        self._surveyed: set[Case] = set()
        self._broke_off = False

    def run(self, wanted: Sequence[Case], progress: Progress = lambda *_: None) -> None:
        """Survey `wanted`, and only what else they need. Under xdist that is one export."""
        if self._broke_off:
            raise InternalError("The survey broke off, so its statistics are incomplete.")
        if self._surveyed and self._surveyed.issuperset(wanted):
            return
        self._broke_off = True
        progress("Loading the models", 0, 0)
        fresh = [s for s in self.prepare(wanted) if s not in self._surveyed]
        for case, measured in self._measure(fresh, progress).items():
            case.measured = measured
        self._surveyed.update(fresh)
        self._broke_off = False

    def open_pictures(self, unreadable: list[str], threads: int = 1) -> Iterator[Picture]:
        yield from default_pictures() if self.generated else ()
        opening = (partial(self._open, *image) for image in self.release.images.items())
        ahead = (future.result for future in scheduler.in_order(opening, threads))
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
        return max((max(e.known_spec.size.value) for e in exports if e.known_spec), default=0)

    @cached_property
    def probe_pictures(self) -> list[Picture]:
        """Two of the user's too, since a model with a threshold finds nothing in the others."""
        photos = () if self.generated else islice(self.open_pictures([]), 2)
        return [black_picture(), *default_pictures()[:2], *photos]

    @cached_property
    def fuzz_cache(self) -> FuzzCache:
        return FuzzCache(self.reference.subject if self.reference else None)

    @cached_property
    def scratch(self) -> Path:
        """For images that fuzzing finds. Not the current folder, which may be the release."""
        return Path(tempfile.mkdtemp(prefix="ssdgate-images-"))

    @property
    def has_one_model(self) -> bool:
        """Copies count as one model, and a file that ssdgate can never run does not count."""
        models = (case.export.model for case in self.cases)
        counted = (a for a in models if not (a.problem and a.problem.cause is Cause.CANNOT_RUN))
        return len({model.fingerprint for model in counted}) <= 1

    @property
    def first_picture(self) -> Picture:
        return self.sample[0] if self.sample else black_picture()

    def class_names(self) -> dict[int, str]:
        subject = self.reference.subject if self.reference else None
        return self.release.class_names(*(subject.class_counts if subject else ()))

    def prepare(self, wanted: Sequence[Case]) -> list[Case]:
        """Load these and what they need, and learn how each decodes its heads."""
        previous = [case.previous for case in wanted if case.previous]
        self._start([*wanted, *previous, self.same_network[0]])
        # A reference that the user chose is never replaced by another.
        for candidate in (
            self.same_network[:1] if self.release.request.reference else self.same_network
        ):
            self._start([candidate])
            if not candidate.problem:
                self.reference = candidate
                break
        needed = [self.reference or self.same_network[0], *self._stand_in(), *wanted]
        for release, group, users in (
            (self.release, self.same_network, needed),
            (self.release.baseline, [*self.earlier.values()], previous),
        ):
            if release and any(s.subject and s.subject.detector.outputs is None for s in users):
                self._start(group)  # any of them may lend its anchors
                resolve_decoders(release, {s: self._probes[s] for s in group if s in self._probes})
        return [*dict.fromkeys([*needed, *(previous if self.release.truth else ())])]

    def _stand_in(self) -> list[Case]:
        """The exports whose weights may stand for a reference's that cannot be read."""
        subject = self.reference.subject if self.reference else None
        if subject is None or subject.detector.convs():
            return []
        readable = (s for s in self.same_network if s.subject and s.subject.detector.convs())
        floats = [s for s in readable if s.subject and not s.subject.detector.precision.quantized]
        self._start(floats)
        return floats

    def _start(self, cases: Sequence[Case]) -> None:
        cold = dict.fromkeys(case for case in cases if case not in self._probes)
        probes = self.probe_pictures
        self._probes |= scheduler.collect(scheduler.submit(cold, partial(self._probe, probes)))

    def _probe(self, probes: Sequence[Picture], subject: ModelSubject) -> Prediction:
        """Start a model, and return its reading of the first probe."""
        try:
            return subject.start(probes)[0]
        except UndecidedRefusalError:
            # If it runs on any other image, the worker blames the file for the next refusal.
            for picture in islice(self.open_pictures([]), SAMPLE):
                with contextlib.suppress(UndecidedRefusalError):
                    subject.predict_one(picture)
                    break
            else:
                raise
        return subject.start(probes)[0]

    def tolerance(self, reference: ModelSubject, own: ModelSubject) -> Tolerance:
        usual = tolerance_between(reference, own, generated=self.generated)
        return overridden(usual, self.release.config.settings)

    def _measure(self, fresh: Sequence[Case], progress: Progress) -> dict[Case, Measurements]:
        reference, pools = self.reference, {}
        for case, subject in ((s, s.subject) for s in fresh if s.subject):
            compared = case in self.same_network and case is not reference
            theirs = reference.subject if reference and compared else None
            tolerance = self.tolerance(theirs, subject) if theirs else None
            pools[case] = Accumulator(subject, tolerance, self.release.truth)
        self.pictures, self.sample, self.unreadable = 0, [], []
        total = len(self.release.images or default_pictures())
        # A flat frame must keep the contract, but its quantization noise would skew the pool.
        black, earlier = black_picture(), None
        running = [*dict.fromkeys([*filter(None, [reference]), *fresh])]
        replicas = 1 if self.shares_machine else scheduler.replicas_for(running, total)
        pictures = chain([black], self.open_pictures(self.unreadable, replicas))
        for picture, predictions in scheduler.read_all(running, pictures, replicas):
            if self.pictures >= _REPLAYED_WHOLE and self.pictures % _THEN_EVERY:
                predictions = {
                    s: pools[s].skimmed(picture, r) if s in pools else r
                    for s, r in predictions.items()
                }
            expected = predictions.get(reference) if reference else None
            for pool, own in ((pools[s], predictions[s]) for s in pools if s in predictions):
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
        return {case: pool.measurements() for case, pool in pools.items()}
