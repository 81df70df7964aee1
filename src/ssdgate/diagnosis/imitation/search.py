"""Finds the fewest mistakes with which a model gives an application's answers.

Each kind of image is explained in turn, so that a mistake in resizing cannot hide one in the pixel
values. Most guesses are dropped after a few images, since each may take another run of the model.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

from ssdgate.base.findings import Cause
from ssdgate.base.tolerances import NEARLY_AS_GOOD, SAME_ANSWERS
from ssdgate.diagnosis.imitation.error import Comparer, Tally, score_quantization, table_of
from ssdgate.diagnosis.imitation.mistakes import ImageKind, Mistake, mistakes_with
from ssdgate.diagnosis.imitation.running import KERNELS, Feeding, Reading
from ssdgate.subjects.application import Answer, Answers
from ssdgate.subjects.model import ModelSubject

LEAST_ROWS = 3  # that must agree, before a mistake is named
EXACT = 0.02  # under this error there is nothing left to explain
_TIE, _SAME_FILE = 0.005, 1e-5
# One more mistake must leave at most this share of the error, and remove at least this much.
_LEFT_BY_A_MISTAKE, _LEAST_GAIN = 0.4, 0.025
_PROMISING = 0.7  # of the best error so far
_FAR_BEHIND = 0.3  # the best guess of its round
_SCREENS = ((2, 12), (4, 4))  # on so many images, keep so many guesses
_FEW_IMAGES = 4
_LEAST_IMAGES = 8  # of the first group
_MOST_MISTAKES = 4
_FILLS = (0, 114, 128, 255)


@dataclass(frozen=True, eq=False)
class Guess:
    """A way in which the application may run a model."""

    comparer: Comparer
    mistakes: tuple[Mistake, ...] = ()
    habits: Mapping[str, Any] = field(default_factory=dict)  # harmless fields of `Feeding`

    @property
    def feeding(self) -> Feeding:
        changes = {key: v for mistake in self.mistakes for key, v in mistake.feeding.items()}
        return replace(self.comparer.imitator.right, **{**self.habits, **changes})

    @property
    def reading(self) -> Reading:
        return Reading(**{key: v for m in self.mistakes for key, v in m.reading.items()})

    @property
    def causes(self) -> set[Cause]:
        return {mistake.cause for mistake in self.mistakes}

    @property
    def input_mistakes(self) -> int:
        return sum(bool(mistake.feeding) for mistake in self.mistakes)

    def plus(self, *added: Mistake) -> "Guess":
        """Return it with these mistakes, in place of any others at the same steps."""
        steps = {mistake.step for mistake in added}
        return replace(self, mistakes=(*(m for m in self.mistakes if m.step not in steps), *added))

    def without(self, *removed: Mistake) -> "Guess":
        return replace(self, mistakes=tuple(m for m in self.mistakes if m not in removed))

    def tally(self, images: Sequence[Answer]) -> Tally:
        return self.comparer.tally(images, self.feeding, self.reading)


@dataclass(frozen=True)
class Group:
    """Images that are explained together, with the last kind among them."""

    kind: ImageKind
    images: Sequence[Answer]


@dataclass(frozen=True)
class Fit:
    guess: Guess
    tally: Tally


@dataclass(frozen=True)
class GroupResult:
    """The result on one group of images."""

    before: Fit  # with only the mistakes that earlier groups showed
    best: Fit
    rivals: Sequence[Guess]  # with other causes, which fit about as well


class MistakeSearch:
    def __init__(self, models: Sequence[ModelSubject], answers: Answers) -> None:
        self.answers, self.table = answers, table_of(answers)
        # Exports with one interface allow the same mistakes, so only the nearest is searched.
        self._alike: dict[object, list[Comparer]] = {}
        for model in models:
            comparer = Comparer(model, answers, self.table)
            self._alike.setdefault(_interface(model), []).append(comparer)
        self._mistakes = {
            interface: mistakes_with(first.model, normalized=answers.normalized)
            for interface, (first, *_) in self._alike.items()
        }
        self.groups = _groups(answers.compared, models)

    def has_float_as_near(self, guess: Guess, images: Sequence[Answer]) -> bool:
        """Return whether a float export fits about as well as the export of this guess."""
        limit = about_as_good(guess.tally(images).error)
        comparers = (comparer for alike in self._alike.values() for comparer in alike)
        floats = (c for c in comparers if not c.model.detector.precision.quantized)
        return any(replace(guess, comparer=c).tally(images).error <= limit for c in floats)

    def mistakes_for(self, guess: Guess) -> list[Mistake]:
        return self._mistakes[_interface(guess.comparer.model)]

    def explain(self, group: Group, known: Guess | None = None) -> GroupResult:
        """Explain a group of images. `known` is what explains the groups before it."""
        starts = [known] if known else [Guess(first) for first, *_ in self._alike.values()]
        few = sorted(group.images, key=lambda a: -self.table.shown[a].scores[:3].sum())[
            :_FEW_IMAGES
        ]
        starts = [self._with_best_habits(start, few) for start in starts]
        starts.sort(key=lambda start: start.tally(few).error)
        best = before = Fit(starts[0], starts[0].tally(group.images))
        if before.tally.error <= EXACT or not (self.table.count or self.table.invalid):
            return GroupResult(before, before, ())
        trials, images = [before], _most_telling(before.guess, group.images)
        few, leaders = images[:_FEW_IMAGES], list[Guess]()
        for guesses, is_costly in self._rounds(starts, leaders, group.kind, known):
            if best.tally.error <= (SAME_ANSWERS if is_costly else EXACT):
                break
            screened = _screened([*guesses], images)
            screened[:1] = (self._with_best_habits(guess, few) for guess in screened[:1])
            leaders[:] = sorted([*screened, *leaders], key=lambda g: g.tally(few).error)[:2]
            # Only a guess that does well on a few images is worth a run on them all.
            limit = _PROMISING * best.guess.tally(few).error
            chosen = [guess for guess in screened if guess.tally(few).error <= limit]
            # Each of a guess's mistakes must be needed, so it also competes with its own parts.
            chosen += [g.without(m) for g in chosen[:1] for m in g.mistakes if g.mistakes[1:]]
            trials += (Fit(guess, guess.tally(group.images)) for guess in chosen)
            best = _simplest(before, trials, is_first=known is None)
        return GroupResult(before, best, _rivals(best, trials) if best is not before else ())

    def _rounds(
        self,
        starts: Sequence[Guess],
        leaders: Sequence[Guess],
        kind: ImageKind,
        known: Guess | None,
    ) -> Iterator[tuple[Iterable[Guess], bool]]:
        """Yield each round's guesses, and whether it is only for answers that are far off.

        The caller keeps the best guesses so far in `leaders`.
        """
        # Some mistakes at one step differ only on the later kinds of image.
        steps = {mistake.step for mistake in known.mistakes} if known else ()

        def possible(guess: Guess) -> list[Mistake]:
            return [
                mistake
                for mistake in self.mistakes_for(guess)
                if mistake.shown_by <= kind and mistake not in guess.mistakes
                if known is None or mistake.shown_by or mistake.step in steps
            ]

        def extended(guesses: Sequence[Guess]) -> Iterator[Guess]:
            return (guess.plus(mistake) for guess in guesses for mistake in possible(guess))

        def pairs(*, both_in_feeding: bool) -> Iterator[Guess]:
            for start in starts[:2]:
                for one, other in combinations(possible(start), 2):
                    in_feeding = bool(one.feeding and other.feeding)
                    if one.step != other.step and in_feeding == both_in_feeding:
                        yield start.plus(one, other)

        yield extended(starts), False
        yield extended(leaders), False
        # Two mistakes may hide each other, so that neither comes near on its own.
        yield pairs(both_in_feeding=False), True
        yield pairs(both_in_feeding=True), True
        if known:  # a mistake in the values may show only on the padding
            yield (known.plus(m) for m in self.mistakes_for(known) if not m.shown_by), True
        for _ in range(_MOST_MISTAKES - 2):
            yield extended(leaders), True

    def _with_best_habits(self, guess: Guess, images: Sequence[Answer]) -> Guess:
        """Choose the export, the resize kernel and the padding that fit best, one after another."""
        error = guess.tally(images).error
        for habit in ("export", "resize", "kernel", "fill"):
            for other in [*self._variants(guess, habit)]:
                if (
                    error > (_SAME_FILE if habit == "export" else _TIE)
                    and (found := other.tally(images).error) < error
                ):
                    guess, error = other, found
        return guess

    def _variants(self, guess: Guess, habit: str) -> Iterator[Guess]:
        if habit == "export":
            alike = self._alike[_interface(guess.comparer.model)]
            yield from (replace(guess, comparer=comparer) for comparer in alike)
        values: dict[str, Sequence[object]] = {"kernel": KERNELS}
        if guess.feeding.resize in ("pad", "letterbox"):
            values["fill"] = [(value,) * 3 for value in _FILLS]
        if guess.comparer.imitator.right.resize != "stretch":
            values["resize"] = "pad", "letterbox"
        for value in values.get(habit, ()):
            yield replace(guess, habits={**guess.habits, habit: value})


def _interface(model: ModelSubject) -> object:
    spec, detector = model.spec, model.detector
    fed = spec.dtype, spec.layout, spec.size.value, spec.summary
    leaves_rows = detector.nms and detector.nms.leaves_slots_empty
    return fed, (*detector.head.returned,), leaves_rows, score_quantization(model)


def _kind_of(answer: Answer, models: Sequence[ModelSubject]) -> ImageKind:
    if answer.orientation != 1:
        return ImageKind.TURNED
    is_plain = any(answer.picture.size == model.spec.size.value for model in models)
    return ImageKind.PLAIN if is_plain and not answer.is_jpeg else ImageKind.RESIZED


def _groups(answers: Sequence[Answer], models: Sequence[ModelSubject]) -> list[Group]:
    groups: list[Group] = []
    for kind in ImageKind:
        if images := [answer for answer in answers if _kind_of(answer, models) is kind]:
            if len(groups) == 1 and len(groups[0].images) < _LEAST_IMAGES:
                images = [*groups.pop().images, *images]
            groups.append(Group(kind, images))
    return groups


def _most_telling(guess: Guess, images: Sequence[Answer]) -> list[Answer]:
    """Order the images: first those with rows, and among them those with the most to explain."""

    def key(answer: Answer) -> tuple[bool, float]:
        tally, shown = guess.tally([answer]), guess.comparer.table.shown[answer]
        # On an image with nothing to find, a wrong guess that finds nothing fits too.
        has_both = (
            len(shown.scores) + shown.invalid > 0
            and guess.comparer.confident([answer], guess.feeding) > 0
        )
        return has_both, tally.weight - tally.shared + tally.invalid

    return sorted(images, key=key, reverse=True)


def _screened(guesses: list[Guess], images: Sequence[Answer]) -> list[Guess]:
    for count, kept in _SCREENS:
        errors = {guess: guess.tally(images[:count]).error for guess in guesses}
        guesses = sorted((g for g in guesses if errors[g] < 1), key=errors.__getitem__)[:kept]
        guesses = [g for g in guesses if errors[g] <= errors[guesses[0]] + _FAR_BEHIND]
    return guesses


def _simplest(before: Fit, trials: Sequence[Fit], *, is_first: bool) -> Fit:
    """Return the trial with the fewest mistakes that no other clearly improves on."""

    def key(trial: Fit) -> tuple[int, float]:
        # If a change of the input makes no difference to the model, the mistake is in the reading.
        return len(trial.guess.mistakes), trial.tally.error + _TIE * trial.guess.input_mistakes

    best = before
    for trial in sorted(trials, key=key):
        error, left = best.tally.error, trial.tally.error
        # Once the application is known to work, finding nothing can reproduce it too.
        rows = trial.tally.paired if is_first else max(trial.tally.paired, best.tally.evidence)
        if rows >= LEAST_ROWS and left <= min(_LEFT_BY_A_MISTAKE * error, error - _LEAST_GAIN):
            best = trial
    return best


def about_as_good(error: float) -> float:
    """Return the highest error that fits about as well as this one."""
    return NEARLY_AS_GOOD * error + _TIE


def _rivals(best: Fit, trials: Sequence[Fit]) -> list[Guess]:
    limit = about_as_good(best.tally.error)
    alike = (
        trial.guess
        for trial in trials
        if len(trial.guess.mistakes) == len(best.guess.mistakes)
        if trial.guess.input_mistakes <= best.guess.input_mistakes
        if trial.tally.error <= limit and 2 * trial.tally.paired >= best.tally.paired
    )
    return [*{frozenset(g.causes): g for g in alike if g.causes != best.guess.causes}.values()]
