"""Runs each model of a release once on each image, and keeps the measurements."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from ssdgate.base.errors import InternalError
from ssdgate.evaluation import scheduler
from ssdgate.evaluation.case import Case
from ssdgate.evaluation.decoders import resolve_decoders
from ssdgate.evaluation.image_set import ImageSet
from ssdgate.evaluation.measurements import SAMPLE, Accumulator
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture, default_pictures
from ssdgate.release.baseline_pairs import predecessors
from ssdgate.release.release import Export, Release
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.command import RuntimeCommand
from ssdgate.runtimes.refusals import UndecidedRefusalError
from ssdgate.runtimes.runtime import Runtime
from ssdgate.subjects.application import Answers, answers_for
from ssdgate.subjects.model import ModelSubject
from ssdgate.subjects.prediction import Prediction

Progress = Callable[[str, int, int], None]  # stage, done, total
_FULLY_REPLAYED, _THEN_EVERY = 32, 64  # images; see `without_low_scores`


class Evaluation:
    """Measures a release. It is the `ssd_survey` fixture, which rules only read."""

    def __init__(
        self, release: Release, worker_for: Callable[[Runtime, RuntimeCommand | None], Worker]
    ) -> None:
        def case_of(export: Export) -> Case:
            worker = worker_for(export.runtime, export.python) if export.runtime else None
            return Case(ModelSubject(export, worker), release, self.images)

        earlier = release.baseline.exports if release.baseline else ()
        sizes = (max(e.spec.size.value) for e in (*release.exports, *earlier) if e.runtime)
        self.release, self.images = release, ImageSet(release.images, max(sizes, default=0))
        self.cases = [*map(case_of, release.exports)]
        self.same_network = [case for case in self.cases if case.export.family == 0]
        self.earlier = {export: case_of(export) for export in earlier}
        replaced = predecessors(release)
        for case in self.cases:
            case.same_network = self.same_network
            case.previous = self.earlier[replaced[case.export]] if case.export in replaced else None
        self.cache: dict[object, Any] = {}  # for work that a rule and the report share
        self._probes: dict[ModelSubject, Prediction] = {}
        self._measured: set[Case] = set()
        self._interrupted = False

    @property
    def reference(self) -> Case | None:
        return self.cases[0].reference

    @cached_property
    def application(self) -> Answers | None:
        """The answers of the user's application. The first use runs its command."""
        return answers_for(self.release)

    def class_names(self) -> dict[int, str]:
        return self.cases[0].class_names

    def run(self, wanted: Sequence[Case], progress: Progress = lambda *_: None) -> None:
        """Measure `wanted`, and only what else their rules need. Under xdist that is one export."""
        if self._interrupted:
            raise InternalError("The evaluation was interrupted, so its statistics are incomplete.")
        if not (self._measured and self._measured.issuperset(wanted)):
            self._interrupted = True
            progress("Loading the models", 0, 0)
            fresh = [case for case in self.prepare(wanted) if case not in self._measured]
            self._measure(fresh, progress)
            self._measured.update(fresh)
            self._interrupted = False
        if not self._measured.issuperset(self.same_network) and self._needs_the_others(wanted):
            self.run(self.same_network, progress)

    def _needs_the_others(self, wanted: Sequence[Case]) -> bool:
        """Return whether the other exports must run, to settle a disagreement or the classes."""
        if wanted:
            return any(c and not c.agrees for c in (case.measured.comparison for case in wanted))
        reference = self.reference
        counts = reference.subject.class_counts if reference and reference.valid else ()
        return len(counts) != 1 and bool(self.release.pipelines or self.release.label_maps)

    def prepare(self, wanted: Sequence[Case]) -> list[Case]:
        """Load these models and those that they depend on, and return them all."""
        first, previous = self.same_network[0], [c.previous for c in wanted if c.previous]
        self._start([*wanted, *previous, first])
        # A reference that the user chose is never replaced by another.
        for candidate in [first] if self.release.request.reference else self.same_network:
            self._start([candidate])
            if not candidate.problem:
                for case in self.cases:
                    case.reference = candidate
                break
        needed = [self.reference or first, *self._with_readable_weights(), *wanted]
        for release, group, users in (
            (self.release, self.same_network, needed),
            (self.release.baseline, [*self.earlier.values()], previous),
        ):
            raw = any(map(_needs_a_decoder, users))
            if release and raw:
                self._start(group)  # any of them may have the anchors
                started = (case.subject for case in group if case.subject in self._probes)
                resolve_decoders(release, {subject: self._probes[subject] for subject in started})
        return [*dict.fromkeys([*needed, *(previous if self.release.truth else ())])]

    def _with_readable_weights(self) -> list[Case]:
        """Load the float exports whose weights can stand in for a reference's unreadable ones."""
        if self.reference is None or self.reference.subject.detector.convs():
            return []
        detectors = ((case, case.export.model.detector) for case in self.same_network)
        floats = [case for case, d in detectors if d and d.convs() and not d.precision.quantized]
        self._start(floats)
        return floats

    def _start(self, cases: Sequence[Case]) -> None:
        unstarted = dict.fromkeys(
            case.subject for case in cases if case.subject not in self._probes
        )
        probe = partial(self._probe, self.images.probes)
        self._probes |= scheduler.collect(scheduler.submit(unstarted, probe))

    def _probe(self, probes: Sequence[Picture], subject: ModelSubject) -> Prediction:
        """Start a model, and return its prediction on the first probe."""
        try:
            return subject.start(probes)[0]
        except UndecidedRefusalError:
            # If it runs on another image, the next refusal is known to be the file's fault.
            for picture in self.images.take(SAMPLE):
                with contextlib.suppress(UndecidedRefusalError):
                    subject.predict_one(picture)
                    break
            else:
                raise
        return subject.start(probes)[0]

    def _measure(self, fresh: Sequence[Case], progress: Progress) -> None:
        reference = self.reference.subject if self.reference else None
        images, totals, truth = self.images, {}, self.release.truth
        # Without annotations, an accuracy budget scores every image against the reference.
        has_budget = self.release.request.max_map_drop is not None
        scored = truth.images if truth else self.release.images if has_budget else None
        for case in (case for case in fresh if case.subject.readable):
            compared = case in self.same_network and case.subject is not reference
            tolerance = case.tolerance_with(reference) if reference and compared else None
            totals[case.subject] = Accumulator(case.subject, tolerance, scored)
        images.count, images.sample, images.unreadable = 0, [], []
        total = len(self.release.images or default_pictures())
        # Outputs must be valid on a black image, but its quantization noise would skew the errors.
        black, earlier = black_picture(), None
        running = [*dict.fromkeys([*filter(None, [reference]), *totals])]
        shares_machine = any(case.shares_machine for case in self.cases)
        replicas = 1 if shares_machine else scheduler.replicas_for(running, total)
        pictures = chain([black], images.open(images.unreadable, replicas))
        for picture, predictions in scheduler.predict_all(running, pictures, replicas):
            if images.count >= _FULLY_REPLAYED and images.count % _THEN_EVERY:
                predictions = {
                    s: totals[s].without_low_scores(picture, p) if s in totals else p
                    for s, p in predictions.items()
                }
            expected = predictions.get(reference) if reference else None
            for subject in (subject for subject in totals if subject in predictions):
                if picture is black:
                    totals[subject].validate(picture, predictions[subject])
                else:
                    totals[subject].add(picture, predictions[subject], expected, earlier)
            earlier = expected
            if picture is not black:
                images.count += 1
                images.sample = [*images.sample, picture][:SAMPLE]
            if images.count < _FULLY_REPLAYED or not images.count % SAMPLE:
                progress("Running the images", images.count, total)
        for case in (case for case in fresh if case.subject in totals):
            case.measured = totals[case.subject].measurements()


def _needs_a_decoder(case: Case) -> bool:
    detector = case.export.model.detector
    return bool(detector and not (detector.outputs or detector.head.classes))
