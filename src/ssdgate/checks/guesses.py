"""A disagreement that rests on a guessed contract accuses the guess, not the file."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ssdgate.checks.preconditions import Pair, paired
from ssdgate.findings import ArtifactError, Check, Finding, Outcome
from ssdgate.formats.artifact import COMMON_SCALINGS
from ssdgate.release.config import CONFIG_NAME
from ssdgate.release.contract import Contract, Sourced
from ssdgate.survey.comparison import Comparison
from ssdgate.survey.survey import Subject


def blame_the_guess(subject: Subject, check: Check) -> Finding | None:
    better = _better_guess(subject)
    if better is None:
        return None
    name, guess, contract = better
    scaling = contract.scaling.value
    message = (
        f"It disagrees with the reference, but nothing says how to feed {name}. It was fed "
        f"{guess}; the two agree when it is fed {contract.channels.value.upper()}, {scaling}."
    )
    fix = (
        f"If that is what your application does, declare it in {CONFIG_NAME}: channels = "
        f'"{contract.channels.value}", mean = {list(scaling.mean)}, std = {list(scaling.std)}.'
    )
    return Finding(check, subject.name, Outcome.INCONCLUSIVE, message, fix=fix)


def _better_guess(subject: Subject) -> tuple[str, Contract, Contract] | None:
    pair = paired(subject)
    assert isinstance(pair, Pair)
    own, reference = pair.own.contract, pair.reference.contract
    for contract in _other_guesses(own):
        if _agree(subject, pair, reference, contract):
            return "it", own, contract
    for contract in _other_guesses(reference):
        if _agree(subject, pair, contract, own):
            return pair.reference_name, reference, contract
    return None


def _other_guesses(contract: Contract) -> Iterator[Contract]:
    orders = ("rgb", "bgr") if contract.channels.guessed else (contract.channels.value,)
    scalings = COMMON_SCALINGS if contract.scaling.guessed else (contract.scaling.value,)
    for order, scaling in product(orders, scalings):
        if (order, scaling) != (contract.channels.value, contract.scaling.value):
            yield replace(
                contract, channels=Sourced(order, "tried"), scaling=Sourced(scaling, "tried")
            )


def _agree(subject: Subject, pair: Pair, theirs: Contract, ours: Contract) -> bool:
    comparison, earlier = Comparison(pair.comparison.tolerance), None
    try:
        for picture in subject.survey.sample:
            reference, own = pair.reference.read(picture, theirs), pair.own.read(picture, ours)
            if reference.violations or own.violations:
                return False
            comparison.add(reference, own, earlier)
            earlier = reference
    except ArtifactError:
        return False
    if comparison.heads.images:
        return comparison.heads_agree
    return comparison.matches.evidence > 0 and comparison.detections_within_limits
