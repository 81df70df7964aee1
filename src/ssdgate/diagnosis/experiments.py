"""The known ways to preprocess or read a model wrongly, and the one loop that tries them.

A search only names a cause or suggests a declaration. It returns no judgement, and no caller passes
a file because some change made it agree: that change may be the very mistake under test.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any, Generic, TypeVar, get_args

from ssdgate.base.findings import Cause
from ssdgate.base.scaling import COMMON_SCALINGS, PIXELS, SIGNED_UNIT, UNIT, Scaling
from ssdgate.base.tolerances import NEARLY_AS_GOOD
from ssdgate.graph.io_spec import ROLES, IOSpec, Sourced
from ssdgate.images.picture import Resize

T = TypeVar("T")
# Pixel ranges that come out right when they are normalized one time too many.
INVERSE_SCALINGS = (SIGNED_UNIT.inverse, UNIT.inverse)


@dataclass(frozen=True)
class Experiment:
    """One mistake, as other values for one field of an `IOSpec`."""

    cause: Cause
    field: str
    values: Callable[[IOSpec], Iterable[object]]
    alone: bool = False  # it is never combined with another change

    def term(self, spec: IOSpec) -> Sourced[Any]:
        term: Sourced[Any] = getattr(spec, self.field)
        return term

    def among(self, *values: object) -> "Experiment":
        return replace(self, values=lambda _: values)


def other_scalings(spec: IOSpec) -> list[Scaling]:
    """Return the usual normalizations other than its own. An integer input takes only pixels."""
    in_float = "float" in spec.dtype
    usual = (*COMMON_SCALINGS, *INVERSE_SCALINGS) if in_float else (PIXELS,)
    return [scaling for scaling in usual if not scaling.is_close(spec.scaling.value)]


SCALING = Experiment(Cause.NORMALIZATION, "scaling", other_scalings)
CHANNELS = Experiment(Cause.CHANNEL_ORDER, "channels", lambda _: ("rgb", "bgr"))
RESIZE = Experiment(Cause.RESIZE_MODE, "resize", lambda _: get_args(Resize), alone=True)
OUTPUT_ORDER = Experiment(Cause.OUTPUT_ORDER, "output_order", lambda _: permutations(ROLES))
BOX_ORDER = Experiment(Cause.BOX_ORDER, "box_order", lambda _: ("yxyx", "xyxy"))
CLASS_BASE = Experiment(
    Cause.CLASS_OFFSET, "class_base", lambda s: (s.class_base.value + 1, s.class_base.value - 1)
)


@dataclass(frozen=True)
class Trial(Generic[T]):
    setup: T
    causes: tuple[Cause, ...]  # one for each change
    error: float


def search(
    spec: IOSpec,
    experiments: Sequence[Experiment],
    measure: Callable[[IOSpec], float],
    *,
    enough: float = -math.inf,
    margin: float = NEARLY_AS_GOOD,
) -> Trial[IOSpec] | None:
    """Try each combination of the experiments on a spec, as `best_trial` describes."""
    options = (
        [None, *((e, value) for value in e.values(spec) if value != e.term(spec).value)]
        for e in reversed(experiments)
    )
    combinations = ([*filter(None, reversed(chosen))] for chosen in product(*options))
    setups = (
        (spec.with_values(**{e.field: v for e, v in changes}), tuple(e.cause for e, _ in changes))
        for changes in combinations
        if len(changes) == 1 or (changes and not any(e.alone for e, _ in changes))
    )
    return best_trial(setups, measure, enough=enough, margin=margin)


def best_trial(
    setups: Iterable[tuple[T, tuple[Cause, ...]]],
    measure: Callable[[T], float],
    *,
    enough: float = -math.inf,
    margin: float = NEARLY_AS_GOOD,
) -> Trial[T] | None:
    """Return the smallest change whose error is within `margin` times the least, if any.

    `measure` returns infinity for a setup that does not restore agreement. The first error of at
    most `enough` ends the search. Smaller changes come first, and a larger one must do clearly
    better, or else one mistake would get two causes.
    """
    trials = []
    for setup, causes in sorted(setups, key=lambda pair: len(pair[1])):
        if (error := measure(setup)) <= enough:
            return Trial(setup, causes, error)
        if error < math.inf:
            trials.append(Trial(setup, causes, error))
    least = min((trial.error for trial in trials), default=0.0)
    good = (trial for trial in trials if trial.error <= margin * least + 1e-4)
    return min(good, key=lambda trial: (len(trial.causes), trial.error), default=None)
