"""Which export of the previous release each export replaces."""

from collections.abc import Callable, Hashable

from ssdgate.release.release import Release, Target


def predecessors(release: Release) -> dict[Target, Target]:
    """By path, then by ever looser likeness, as long as that leaves no choice."""
    paired: dict[Target, Target] = {}
    likenesses: tuple[Callable[[Target], Hashable], ...] = (
        lambda target: target.short_name,
        lambda target: target.artifact.path.parts[-2:],
        lambda target: target.artifact.path.name,
        lambda target: (_precision(target), target.contract and target.contract.input.tensor.dtype),
        _precision,
        lambda target: None,
    )
    earlier = release.baseline.targets if release.baseline else ()
    for likeness in likenesses:
        new = {
            t: (t.artifact.format, t.command, likeness(t))
            for t in release.targets
            if t not in paired
        }
        old = {
            t: (t.artifact.format, t.command, likeness(t))
            for t in earlier
            if t not in paired.values()
        }
        for target, key in new.items():
            alike = [other for other, its_key in old.items() if its_key == key]
            if len(alike) == 1 and [*new.values()].count(key) == 1:
                paired[target] = alike[0]
    return paired


def _precision(target: Target) -> Hashable:
    return target.artifact.detector and target.artifact.detector.precision
