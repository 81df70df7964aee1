"""Pairs each export with the export of the baseline release that it replaces."""

from collections.abc import Callable, Hashable

from ssdgate.release.release import Export, Release


def predecessors(release: Release) -> dict[Export, Export]:
    """Pair exports by path, and then by looser and looser keys, wherever the match is unique."""
    paired: dict[Export, Export] = {}
    key_functions: tuple[Callable[[Export], Hashable], ...] = (
        lambda export: export.short_name,
        lambda export: export.model.path.parts[-2:],
        lambda export: export.model.path.name,
        lambda export: (_precision(export), export.spec.dtype),
        _precision,
        lambda export: None,
    )
    earlier = release.baseline.exports if release.baseline else ()
    for key_of in key_functions:
        keys = {e: (e.model.format, e.command, key_of(e)) for e in (*release.exports, *earlier)}
        new = {export: keys[export] for export in release.exports if export not in paired}
        old = {export: keys[export] for export in earlier if export not in paired.values()}
        for export, key in new.items():
            alike = [other for other, its_key in old.items() if its_key == key]
            if len(alike) == 1 and [*new.values()].count(key) == 1:
                paired[export] = alike[0]
    return paired


def _precision(export: Export) -> Hashable:
    return export.model.detector and export.model.detector.precision
