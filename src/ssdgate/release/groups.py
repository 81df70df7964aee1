"""Unrelated models in one folder, as releases of their own."""

from collections.abc import Sequence
from dataclasses import replace

from ssdgate.release.baseline_pairs import predecessors
from ssdgate.release.release import Release
from ssdgate.release.side_files import SideFiles


def split(whole: Release, side_files: Sequence[SideFiles]) -> tuple[Release, ...]:
    return tuple(
        replace(
            whole,
            exports=tuple(replace(e, family=0) for e in whole.exports if e.family == number),
            others=tuple(export for export in whole.exports if export.family != number),
            group=number,
            supporting={} if number else whole.supporting,
            excluded={} if number else whole.excluded,
            baseline=_baseline_of(whole, number),
            **vars(own),
        )
        for number, own in enumerate(side_files)
    )


def _baseline_of(whole: Release, family: int) -> Release | None:
    """What its exports replace. The first group also answers for what nothing replaces."""
    if (baseline := whole.baseline) is None:
        return None
    heirs = {old: new.family for new, old in predecessors(whole).items()}
    own = tuple(old for old in baseline.exports if heirs.get(old, 0) == family)
    if not own:
        return None
    nearest = min(own, key=lambda old: old not in heirs)
    return replace(baseline.parts[nearest.family], exports=own, groups=())
