"""Judges an application's answers, and names the mistakes that reproduce them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ssdgate.base.findings import (
    Cause,
    Figure,
    Judgement,
    Outcome,
    fails,
    inconclusive,
    passes,
    warns,
)
from ssdgate.base.remedies import Declare
from ssdgate.base.tolerances import (
    LEAST_EVIDENCE,
    OTHER_RESIZE_KERNEL,
    SAME_ANSWERS,
    SAME_RESIZE_MODE,
    Band,
    Precision,
    tolerance_for,
)
from ssdgate.base.wording import BRING_IMAGES, named_classes, plural
from ssdgate.detection.types import CONFIDENT
from ssdgate.diagnosis.imitation.error import DUPLICATE_IOU, Tally, score_quantization
from ssdgate.diagnosis.imitation.labels import Labels, judge_labels
from ssdgate.diagnosis.imitation.mistakes import SOME_CLASSES, ImageKind, Mistake
from ssdgate.diagnosis.imitation.search import (
    EXACT,
    LEAST_ROWS,
    Fit,
    Group,
    GroupResult,
    Guess,
    MistakeSearch,
    about_as_good,
)
from ssdgate.evaluation.case import Case
from ssdgate.graph.io_spec import ROLES, IOSpec
from ssdgate.subjects.application import Answers

_USE_THE_KIT = "Run it on the test images that `ssdgate kit` writes."
_CONVERT_AGAIN = (
    "If it runs a converted model, convert that again from this file. If it runs an 8-bit copy, "
    "add that to the release, or set `disagreement` under [tolerances.float32] in ssdgate.toml."
)
_ON_IMAGES = {
    ImageKind.RESIZED: "images of other shapes than the model's",
    ImageKind.TURNED: "JPEG files with an EXIF orientation",
}
_NEXT_TO_NOTHING = 0.15  # of the model's confident detections
_SILENT_IMAGES = 4  # on which a mistake must leave nothing to show


@dataclass(frozen=True)
class Verdict:
    answers: Answers
    guess: Guess  # of how the application runs which model
    judgements: Sequence[Judgement]
    classes: Mapping[str, int]  # that each of its labels stands for
    is_explained: bool = False


def judge_application(cases: Sequence[Case], answers: Answers) -> Verdict:
    """Judge the answers of an application that may use any of these exports."""
    search = MistakeSearch([case.subject for case in cases], answers)
    first, *later = search.groups
    found = search.explain(first)
    limits = _limits(cases[0], search, first, found.before)
    if problem := _why_unexplained(search, first, found, limits):
        guess = found.before.guess
        return Verdict(answers, guess, [problem], _labels(cases, answers, guess, Tally()).classes)
    guess, doubts = _with_channels_by_labels(cases, search, found.best), list[Judgement]()
    explained, shown_by = [*first.images], dict.fromkeys(guess.mistakes, first)
    untested = {*ImageKind} - {first.kind}
    height, width = guess.comparer.model.spec.size.value
    if all(a.picture.size[0] * width == a.picture.size[1] * height for a in first.images):
        untested.add(ImageKind.RESIZED)
    for group in later:
        found = search.explain(group, guess)
        was, now = (g.tally(first.images).error for g in (guess, found.best.guess))
        still_fits = now <= max(about_as_good(was), EXACT)
        if found.best.tally.error <= SAME_RESIZE_MODE and still_fits and not found.rivals:
            guess = found.best.guess
            shown_by = {mistake: shown_by.get(mistake, group) for mistake in guess.mistakes}
        tally = guess.tally(group.images)
        if max(tally.evidence, found.before.tally.evidence) >= LEAST_ROWS:
            untested.discard(group.kind)
            doubts += _judge_remainder(group, tally.error, guess, limits)
        elif first.kind is ImageKind.PLAIN:
            message = f"The {_ON_IMAGES[group.kind]} have too few detections to judge it by."
            doubt = inconclusive if tally.error > OTHER_RESIZE_KERNEL else warns
            doubts.append(doubt(message, BRING_IMAGES))
        explained += group.images if tally.error <= max(limits.fine, SAME_ANSWERS) else ()
    tally = guess.tally(explained)
    labels = _labels(cases, answers, guess, tally)
    names = cases[0].class_names
    mistakes = [
        *_judge_order(answers, guess),
        *(
            _judge_mistake(m, guess, group)
            for m, group in shown_by.items()
            if m is not SOME_CLASSES
        ),
        *_judge_duplicates(tally),
        *filter(None, [labels.judgement]),
    ]
    # A shifted index can also lose a class, and one mistake must not get two causes.
    if SOME_CLASSES in guess.mistakes and all(m.cause != Cause.CLASS_OFFSET for m in mistakes):
        lost = sorted({*guess.without(SOME_CLASSES).tally(explained).lost} - tally.classes)
        message = f"It never shows {named_classes(lost, names)}, which the model finds."
        mistakes.append(inconclusive(message, SOME_CLASSES.fix))
    # What a known mistake does to other images may not be known, so it has to be fixed first.
    judgements = [*mistakes, *(doubts if not guess.mistakes else ())]
    if all(judgement.outcome is Outcome.WARN for judgement in judgements):
        judgements.append(_judge_agreement(guess, tally, len(explained), untested))
    return Verdict(answers, guess, judgements, labels.classes, is_explained=True)


def _with_channels_by_labels(cases: Sequence[Case], search: MistakeSearch, best: Fit) -> Guess:
    """Return the guess, with red and blue swapped if that alone explains wrong labels.

    Where classes differ only in colour, the swap may change no box and no score.
    """

    def badness(guess: Guess, tally: Tally) -> int:
        judgement = _labels(cases, search.answers, guess, tally).judgement
        failed = judgement.cause if judgement and judgement.outcome is Outcome.FAIL else None
        return [None, Cause.CLASS_OFFSET, Cause.LABEL_MAP].index(failed)

    if not (before := badness(best.guess, best.tally)):
        return best.guess
    swap = next(
        m for m in search.mistakes_for(best.guess) if m.feeding.get("channels") == "swapped"
    )
    other = best.guess.without(swap) if swap in best.guess.mistakes else best.guess.plus(swap)
    tally = other.tally(search.groups[0].images)
    fits = tally.error <= about_as_good(best.tally.error) and badness(other, tally) < before
    return other if fits else best.guess


def _limits(case: Case, search: MistakeSearch, group: Group, trial: Fit) -> Band:
    """Return the limits of disagreement, which are those of the export that it seems to run."""
    precision = trial.guess.comparer.model.detector.precision
    # An 8-bit file's wider limits must not excuse an application that runs another float model.
    if (
        precision.quantized
        and trial.tally.error > EXACT
        and search.has_float_as_near(trial.guess, group.images)
    ):
        precision = Precision.FLOAT32
    usual = tolerance_for(precision)
    if (band := case.release.config.settings.override(usual).disagreement) == usual.disagreement:
        band = Band(SAME_ANSWERS if precision.quantized else EXACT, band.broken)
    if group.kind is ImageKind.PLAIN:
        return band
    return Band(max(band.fine, SAME_ANSWERS), max(band.broken, OTHER_RESIZE_KERNEL))


def _why_unexplained(
    search: MistakeSearch, group: Group, found: GroupResult, limits: Band
) -> Judgement | None:
    """Return the judgement if nothing reproduces the answers on the first group of images."""
    before, best, table, answers = found.before, found.best, search.table, search.answers
    comparer, error, on_photos = before.guess.comparer, before.tally.error, bool(group.kind)
    reproduced = max(limits.fine, SAME_RESIZE_MODE if on_photos else SAME_ANSWERS)
    limit = reproduced if best.guess.mistakes else limits.fine
    if best.tally.error <= limit and best.guess.mistakes and found.rivals:
        guesses = " or ".join(map(_described, [best.guess, *found.rivals]))
        message = f"Its answers are those of {comparer.model.name} {guesses}."
        message += " These images cannot tell which."
        return fails(message, _USE_THE_KIT if on_photos else BRING_IMAGES, Cause.UNEXPLAINED)
    if best.tally.error <= limit and (best.guess.mistakes or best.tally.evidence >= LEAST_EVIDENCE):
        return None
    expected = comparer.confident(group.images, before.guess.feeding)
    evidence = max(expected, table.confident + table.invalid)
    if error <= limits.fine or evidence < LEAST_EVIDENCE:
        count = min(before.tally.evidence, evidence)
        message = f"It has too few confident detections to judge it by ({count})."
        lower = "Lower its score threshold, or raise its limit on rows."
        return inconclusive(message, lower if expected >= LEAST_EVIDENCE else BRING_IMAGES)
    name, figure = comparer.model.name, Figure("disagreement", error, limits.fine)
    fix = f"Compare it with the code that `ssdgate kit {name} --language ...` writes."
    rows = sum(len(answer.rows) for answer in group.images if not answer.is_flat)
    if rows < max(LEAST_ROWS, _NEXT_TO_NOTHING * expected):
        silencing = "; ".join(
            f"{m.words} ({m.cause})" for m in _silencing(search, before.guess, group)
        )
        message = f"{name} has {plural(expected, 'confident detection')} on these images."
        message += f" It finds none {silencing}." if silencing else ""
        fix = "Set its score threshold to 0.001 and check it again: low scores show the mistake."
        title = f"It finds {'next to ' * bool(rows)}nothing."
        message = f"{message} {answers.errors}".strip()
        return fails(message, fix, Cause.UNEXPLAINED, figure=figure, title=title)
    message = f"Its answers are not those of {name}: disagreement {error:.2f}."
    if before.tally.invalid:
        message += f" {before.tally.invalid} of its rows have no valid score or box."
    silent = [
        a for a in group.images if not a.rows and comparer.confident([a], before.guess.feeding)
    ]
    if silent:
        message += f" It has no row on {plural(len(silent), 'image')} with confident detections, "
        message += f"such as {silent[0].picture.name}."
    if on_photos and error <= limits.broken:
        message += " On photos, another resize kernel can do that, and so can a mistake."
        return inconclusive(message, _USE_THE_KIT, figure=figure)
    if error <= limits.broken:
        message += " Other 8-bit arithmetic can do that, and so can a nearby checkpoint."
        return inconclusive(message, _CONVERT_AGAIN, figure=figure)
    return fails(message, fix, Cause.UNEXPLAINED, also=_CONVERT_AGAIN, figure=figure)


def _silencing(search: MistakeSearch, guess: Guess, group: Group) -> Iterator[Mistake]:
    """Yield the mistakes that leave no score over a usual threshold, where the model finds most."""
    comparer = guess.comparer
    images = sorted(group.images, key=lambda a: -comparer.confident([a], guess.feeding))
    images = images[:_SILENT_IMAGES]
    kept = [comparer.imitator.imitate(answer, guess.feeding).kept for answer in images]
    for mistake in search.mistakes_for(guess):
        if mistake.feeding:
            is_silent = not comparer.confident(images, guess.plus(mistake).feeding)
        elif mistake.reading.get("scores") == "quantized":
            scale, zero = score_quantization(comparer.model) or (1, 0)
            is_silent = all(np.all(found.scores / scale + zero < CONFIDENT) for found in kept)
        else:  # with one class, numbered 0, every class is under the threshold
            base = comparer.model.spec.class_base.value
            is_swap = mistake.reading.get("scores") == "classes"
            is_silent = is_swap and not any((found.classes + base).any() for found in kept)
        if is_silent and "turns_back" not in mistake.reading:
            yield mistake


def _described(guess: Guess) -> str:
    return " and ".join(f"{mistake.words} ({mistake.cause})" for mistake in guess.mistakes)


def _judge_remainder(group: Group, error: float, guess: Guess, limits: Band) -> Iterator[Judgement]:
    """Judge what is left unexplained on a later group, after the first one agreed."""
    message = (
        f"It agrees with {guess.comparer.model.name} on other images, but on "
        f"{_ON_IMAGES[group.kind]} disagreement is {error:.2f}."
    )
    figure = Figure("disagreement", error, OTHER_RESIZE_KERNEL)
    fix = "Check how it decodes, rotates and resizes an image, and how it maps boxes back."
    if error > max(limits.broken, OTHER_RESIZE_KERNEL):
        yield fails(message, fix, Cause.UNEXPLAINED, figure=figure)
    elif error > max(limits.fine, SAME_ANSWERS):
        yield warns(f"{message} Another resize kernel or decoder can do that.", fix, figure=figure)


def _judge_mistake(mistake: Mistake, guess: Guess, group: Group) -> Judgement:
    model, error = guess.comparer.model, guess.tally(group.images).error
    without = guess.without(mistake).tally(group.images).error
    message = (
        f"Its answers are those of {model.name} {mistake.words}: disagreement {error:.2f}, and "
        f"{without:.2f} without that."
    )
    if without <= EXACT:
        message += " Only then are its labels the model's."
    figure, spec = Figure("disagreement", without, after=error), model.spec
    # Where the release does not say what the model takes, the application may be the one to know.
    if spec.scaling.guessed and mistake.cause is Cause.NORMALIZATION:
        remedy = Declare(scaling=guess.feeding.scaling)
    elif mistake.feeding.get("channels") == "swapped" and (
        spec.channels.guessed or (spec.scaling.guessed and spec.channels == IOSpec.channels)
    ):
        remedy = Declare(channels=spec.channels.value[::-1])
    else:
        return fails(
            message,
            mistake.fix,
            mistake.cause,
            figure=figure,
            also=mistake.also,
            title=mistake.title,
        )
    message += f" Nothing says what the model was trained on: {spec.summary} is a guess."
    return inconclusive(
        message, remedy, mistake.cause, also="First check that training did so too.", figure=figure
    )


def _judge_order(answers: Answers, guess: Guess) -> Iterator[Judgement]:
    if answers.order != ROLES:
        name = guess.comparer.model.name
        given = ", ".join(ROLES[answers.order.index(role)] for role in ROLES)
        fix = f"Take each output by its role: `ssdgate inspect {name}` prints the code."
        yield fails(
            f"Its answers are those of {name} in the order {given}.", fix, Cause.OUTPUT_ORDER
        )


def _judge_duplicates(tally: Tally) -> Iterator[Judgement]:
    if tally.duplicates >= LEAST_ROWS:
        message = (
            f"{tally.duplicates} of its rows are candidates that overlap a better one of their "
            f"class with an IoU over {DUPLICATE_IOU}."
        )
        fix = "Apply NMS to the boxes of each class, with an IoU limit between 0.45 and 0.7."
        yield fails(message, fix, Cause.NMS_MODE, title="It shows each object several times.")


def _judge_agreement(
    guess: Guess, tally: Tally, images: int, untested: set[ImageKind]
) -> Judgement:
    message = (
        f"Its answers are those of {guess.comparer.model.name} on {plural(images, 'image')} "
        f"(disagreement {tally.error:.2f})."
    )
    if guess.comparer.answers.normalized:  # a function gets pixels, and never a file
        untested = untested - {ImageKind.TURNED}
    if kinds := " or ".join(words for kind, words in _ON_IMAGES.items() if kind in untested):
        message += f" These do not show how it treats {kinds}."
    if ImageKind.PLAIN in untested:
        message += " Photos cannot tell a small mistake from another decoder or resize kernel."
        message += f" {_USE_THE_KIT}"
    return passes(message, figure=Figure("disagreement", tally.error))


def _labels(cases: Sequence[Case], answers: Answers, guess: Guess, tally: Tally) -> Labels:
    """Judge the labels. A number may be the model's own, or an id of a label map."""
    maps = [labels for labels in cases[0].release.label_maps.values() if labels.certain]
    bases = {int(m.starts_with_background or 0 not in m.names or not m.is_list) for m in maps}
    if answers.class_base is not None:
        bases = {answers.class_base}
    elif bases:
        bases.add(guess.comparer.model.spec.class_base.value)
    rows = [*answers.rows.values(), *(answer.rows for answer in answers.compared)]
    used = {row.label for own in rows for row in own}
    names = cases[0].class_names if answers.class_base is None else {}
    return judge_labels(tally.pairs, used, names, bases)
