"""The pass over a release's pictures that every suite draws on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from ssdgate.base.errors import InternalError
from ssdgate.detection.types import CONFIDENT
from ssdgate.images.files import UnreadableImageError, open_picture
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.lineage import predecessors
from ssdgate.release.release import Export, Release
from ssdgate.release.request import RuntimeCommand
from ssdgate.runtimes.client import Worker
from ssdgate.survey import lanes
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.drawings import Drawings
from ssdgate.survey.lending import lend_decoding
from ssdgate.survey.measurements import Observed
from ssdgate.survey.reading import Reading
from ssdgate.survey.runner import Runner, limits_for
from ssdgate.survey.tolerance import overridden

Progress = Callable[[str, int, int], None]  # stage, done, total

_SAMPLE = 8


class Survey:
    def __init__(
        self, release: Release, worker_for: Callable[[str, RuntimeCommand | None], Worker]
    ) -> None:
        def observe(target: Export) -> Observed:
            observed = Observed(target, problem=target.artifact.problem)
            if (detector := target.artifact.detector) and target.contract:
                worker = worker_for(detector.runtime, target.runtime)
                observed.runner = Runner(target.artifact, target.contract, worker)
            return observed

        self.release = release
        self.observed = [observe(target) for target in release.exports]
        self.kin = [observed for observed in self.observed if observed.export.family == 0]
        self.earlier = {
            t: observe(t) for t in (release.baseline.exports if release.baseline else ())
        }
        replaced = predecessors(release)
        for observed in (o for o in self.observed if o.export in replaced):
            observed.previous = self.earlier[replaced[observed.export]]
        self.generated = not release.images
        self.shares_machine = False  # with other xdist workers
        self.reference: Observed | None = None
        self.pictures = 0
        self.sample: list[Picture] = []  # the first few, for checks that run the models again
        self.unreadable: list[str] = []
        self.reference_is_confident = False
        self._probes: dict[Observed, Reading] = {}
        self._surveyed: set[Observed] = set()
        self._broke_off = False

    def cover(self, wanted: Sequence[Observed], progress: Progress = lambda *_: None) -> None:
        """Survey `wanted`, and only what else they need. Under xdist that is one target."""
        if self._broke_off:
            raise InternalError("The survey broke off, so its statistics are incomplete.")
        if self._surveyed and self._surveyed.issuperset(wanted):
            return
        self._broke_off = True
        progress("Loading the models", 0, 0)
        fresh = [o for o in self._prepare(wanted) if o not in self._surveyed]
        self._run(fresh, progress)
        self._surveyed.update(fresh)
        self._broke_off = False

    def open_pictures(self, unreadable: list[str]) -> Iterator[Picture]:
        yield from default_pictures() if self.generated else ()
        for name, path in self.release.images.items():
            try:
                yield open_picture(path, name)
            except UnreadableImageError as error:
                unreadable.append(str(error))

    @cached_property
    def drawings(self) -> Drawings:
        return Drawings(self.reference.runner if self.reference else None)

    @property
    def first_picture(self) -> Picture:
        return self.sample[0] if self.sample else black_picture()

    def class_names(self) -> dict[int, str]:
        runner = self.reference.runner if self.reference else None
        return self.release.class_names(*(runner.class_counts if runner else ()))

    def _prepare(self, wanted: Sequence[Observed]) -> list[Observed]:
        previous = [observed.previous for observed in wanted if observed.previous]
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
            if release and any(o.runner and o.runner.detector.outputs is None for o in users):
                self._start(group)  # any of them may lend its anchors
                lend_decoding(release, {o: self._probes[o] for o in group if o in self._probes})
        return [*dict.fromkeys([*needed, *(previous if self.release.truth else ())])]

    def _stand_in(self) -> list[Observed]:
        """The exports whose weights may stand for those that the reference keeps in variables."""
        runner = self.reference.runner if self.reference else None
        if runner is None or runner.detector.kernels():
            return []
        readable = (o for o in self.kin if o.runner and o.runner.detector.kernels())
        twins = [o for o in readable if o.runner and not o.runner.detector.precision.quantized]
        self._start(twins)
        return twins

    def _start(self, targets: Sequence[Observed]) -> None:
        probes = [black_picture(), *default_pictures()[:2]]
        cold = dict.fromkeys(observed for observed in targets if observed not in self._probes)
        self._probes |= lanes.collect(lanes.submit(cold, lambda runner: runner.start(probes)[0]))

    def _run(self, fresh: Sequence[Observed], progress: Progress) -> None:
        reference = self.reference
        for observed in (o for o in fresh if o in self.kin and o is not reference):
            if observed.runner and reference and reference.runner:
                limits = limits_for(reference.runner, observed.runner, generated=self.generated)
                observed.comparison = Comparison(overridden(limits, self.release.config.settings))
        self.pictures, self.sample, self.unreadable = 0, [], []
        total = len(self.release.images or default_pictures())
        # A flat frame must keep the contract, but its quantization noise would skew the pool.
        black, earlier = black_picture(), None
        running = [*dict.fromkeys([*filter(None, [reference]), *fresh])]
        for picture, readings in lanes.read_all(
            running, chain([black], self.open_pictures(self.unreadable))
        ):
            expected = readings.get(reference) if reference else None
            for observed in (observed for observed in fresh if observed in readings):
                observed.note(picture.name, readings[observed])
                if picture is not black:
                    self._compare(observed, picture, readings[observed], expected, earlier)
            earlier = expected
            if picture is not black:
                self.pictures += 1
                self.sample += [picture] if len(self.sample) < _SAMPLE else []
            progress("Running the images", self.pictures, total)

    def _compare(
        self,
        observed: Observed,
        picture: Picture,
        own: Reading,
        expected: Reading | None,
        earlier: Reading | None,
    ) -> None:
        if own.violations:
            return
        assert observed.runner
        truth = self.release.truth
        annotated = truth is not None and picture.name in truth.images
        if annotated and (found := observed.runner.detections_in(picture, own)) is not None:
            observed.found[picture.name] = picture.size, found
        if observed is self.reference:
            scored = own.heads or own.detections
            self.reference_is_confident |= bool(scored and scored.scores.max() >= CONFIDENT)
        elif observed.comparison and expected and not expected.violations:
            observed.comparison.add(expected, own, earlier, picture=picture)
            if annotated and (allowed := observed.comparison.allowed(expected, own)) is not None:
                observed.allowed[picture.name] = (
                    picture.size,
                    observed.runner.unfit(picture, allowed),
                )
