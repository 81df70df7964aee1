"""Judges an application's labels, given the model's class for each of its rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ssdgate.base.findings import Cause, Judgement, fails, warns
from ssdgate.diagnosis.imitation.error import LabelPair
from ssdgate.release import ground_truth
from ssdgate.sidefiles.labels import LabelMap

_MOST = 0.9  # of the rows. The rest may have been paired with the wrong detection
_LEAST_VOTES = 2


@dataclass(frozen=True)
class Labels:
    classes: Mapping[str, int]  # that each label stands for, to someone who reads it
    judgement: Judgement | None = None


def judge_labels(
    pairs: Sequence[LabelPair],
    used: Collection[str],
    names: Mapping[int, str],
    bases: Collection[int],
) -> Labels:
    """Judge names by `names`, and numbers by `bases`, the numbers that the first class may have.

    `used` holds all the application's labels. With no bases, the first class may be 0 or 1.
    """
    known = {plain_name(name): number for number, name in sorted(names.items(), reverse=True)}
    named = {label: known[plain_name(label)] for label in used if plain_name(label) in known}
    for (number, label), votes in Counter(pairs).items():
        is_background = LabelMap({0: label}, is_list=True).starts_with_background
        if is_background and number == 0 and votes >= _LEAST_VOTES and label not in named:
            return Labels(named, _shifted(f'It shows "{label}" for the first class.', -1))
    numbered = {label: n for label in used if (n := _number(label)) is not None}
    usable = [pair for pair in pairs if pair.label in numbered]
    if len(numbered) > len(named) and 2 * len(usable) >= len(pairs):
        return _judge_numbers(usable, numbered, bases)
    return Labels(named, _judge_names(pairs, names, named)) if named else _unnamed(pairs, names)


def plain_name(name: str) -> str:
    return ground_truth.plain_name(name) or name  # a name may be all punctuation


def _number(label: str) -> int | None:
    found = re.fullmatch(r"(?:(?:class|id|label)[ _:#]*)?(-?\d{1,9})(?:\.0*)?", label, re.I)
    return int(found[1]) if found else None


def _judge_numbers(
    pairs: Sequence[LabelPair], numbered: Mapping[str, int], bases: Collection[int]
) -> Labels:
    offsets = Counter(numbered[pair.label] - pair.number for pair in pairs)
    offset, votes = offsets.most_common(1)[0] if pairs else (min(bases, default=0), 0)
    base = min(bases or (0, 1), key=lambda base: abs(base - offset))
    classes = {label: number - base for label, number in numbered.items()}
    if votes < _MOST * len(pairs):
        message = f"Only {votes} of {len(pairs)} rows have the number of the model's class."
        fix = "Report the model's own class numbers, or their names."
        return Labels(classes, fails(message, fix, Cause.LABEL_MAP))
    if offset == base:
        return Labels(classes)
    message = f"On {votes} rows, its classes are shifted by {offset - base:+}."
    fix = f"Add {base - offset} to each class: the first one is {base}."
    return Labels(classes, fails(message, fix, Cause.CLASS_OFFSET))


def _judge_names(
    pairs: Sequence[LabelPair], names: Mapping[int, str], named: Mapping[str, int]
) -> Judgement | None:
    def has_name(pair: LabelPair, shift: int = 0) -> bool:
        name = names.get(pair.number + shift)
        return name is not None and plain_name(name) == plain_name(pair.label)

    totals = Counter(pair.number for pair in pairs)
    votes = Counter(pair for pair in pairs if pair.number in names and not has_name(pair))
    wrong = [p for p, n in votes.most_common() if n >= _LEAST_VOTES and 2 * n > totals[p.number]]
    if votes.total() > (1 - _MOST) * len(pairs) and votes.total() >= _LEAST_VOTES:
        wrong = [pair for pair, _ in votes.most_common()]
    if not wrong:
        return None
    # The best example is one where it shows the name of another class.
    example = next((pair for pair in wrong if pair.label in named), wrong[0])
    message = f'It shows "{example.label}" where the model finds "{names[example.number]}".'
    for shift in (1, -1):
        listed = [pair for pair in pairs if pair.number + shift in names]
        if listed and sum(has_name(pair, shift) for pair in listed) >= _MOST * len(listed):
            return _shifted(message, shift)
    if example.label not in named:
        return warns(message, "If it is the same class, use one name for it.", Cause.LABEL_MAP)
    return fails(message, "Give it the label map that training used.", Cause.LABEL_MAP)


def _unnamed(pairs: Sequence[LabelPair], names: Mapping[int, str]) -> Labels:
    """Judge labels of which none is a name that the release has."""
    classes = {pair.label: pair.number for pair, _ in reversed(Counter(pairs).most_common())}
    if not pairs:
        return Labels(classes)
    message = f'Its labels, such as "{pairs[0].label}", were not checked: '
    message += "they are not in the label map." if names else "the release has no label map."
    return Labels(classes, warns(message, "Add the label map that the application uses."))


def _shifted(message: str, shift: int) -> Judgement:
    side, change = ("after", "Subtract 1 from") if shift > 0 else ("before", "Add 1 to")
    message += f" Each label is the one {side} its own."
    fix = f"{change} the index into its labels. Check whether they start with a background row."
    return fails(message, fix, Cause.CLASS_OFFSET)
