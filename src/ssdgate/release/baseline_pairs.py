"""Which export of the previous release each export replaces."""

from collections.abc import Callable, Hashable

from ssdgate.release.release import Export, Release


def predecessors(release: Release) -> dict[Export, Export]:
    """By path, then by ever looser likeness, as long as that leaves no choice."""
    paired: dict[Export, Export] = {}
    likenesses: tuple[Callable[[Export], Hashable], ...] = (
        lambda export: export.short_name,
        lambda export: export.model.path.parts[-2:],
        lambda export: export.model.path.name,
        lambda export: (
            _precision(export),
            export.known_spec and export.known_spec.input.tensor.dtype,
        ),
        _precision,
        lambda export: None,
    )
    earlier = release.baseline.exports if release.baseline else ()
    for likeness in likenesses:
        new = {
            t: (t.model.format, t.command, likeness(t)) for t in release.exports if t not in paired
        }
        old = {
            t: (t.model.format, t.command, likeness(t)) for t in earlier if t not in paired.values()
        }
        for export, key in new.items():
            alike = [other for other, its_key in old.items() if its_key == key]
            if len(alike) == 1 and [*new.values()].count(key) == 1:
                paired[export] = alike[0]
    return paired


def _precision(export: Export) -> Hashable:
    return export.model.detector and export.model.detector.precision
