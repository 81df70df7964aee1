"""Whether host libraries can name a model's classes from the label files packed with it."""

from ssdgate.formats.tflite.metadata import labels_in

DEFAULT_LOCALE = "en"  # whose display names both libraries load, unless told otherwise


def problem_with_labels(
    name: str, packed: bytes | None, classes: int | None, *, has_background: bool = False
) -> str | None:
    """Return what is wrong with the main label file, or None if hosts read it rightly.

    `has_background` says that the model's class 0 is the background, as it is in raw heads.
    """
    if (labels := labels_in(packed)) is None:
        return _not_packed(name)
    rows = len((labels.with_blanks or labels).names)
    if classes and rows < classes:
        return f"It has {classes} classes, and {name} only {rows} rows."
    if not has_background and labels.starts_with_background and rows != classes:
        return f"Row 0 of {name} is the background, so every name would be off by one."
    return None


def problem_with_display_names(name: str, packed: bytes | None, labels: bytes) -> str | None:
    """Return why hosts would refuse the label file of a locale, or None if they load it."""
    if packed is None:
        return _not_packed(name)
    if packed and _rows(packed) != _rows(labels):
        return f"{name} has {_rows(packed)} display names for {_rows(labels)} labels."
    return None


def _rows(packed: bytes) -> int:
    """Count rows as the libraries do: blank ones too, but not the end of the last line."""
    return packed.removesuffix(b"\n").count(b"\n") + 1


def _not_packed(name: str) -> str:
    return f"Its metadata names {name}, which is not packed with it."
