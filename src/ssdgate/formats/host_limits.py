"""What target libraries require of the files that ssdgate writes."""

from collections.abc import Iterable

from ssdgate.formats.tflite.libraries import HARMED_BY_PER_CLASS_NMS, LIBRARIES

# These look a class up in a text file by its number. Other hosts read only the metadata.
HOSTS_THAT_INDEX_A_LIST = ("frigate", "pycoral")
# This one looks the name of class n up in row n + 1.
HOST_THAT_SKIPS_A_ROW = "flutter"


def needs_class_blind_nms(targets: Iterable[str]) -> bool:
    """Return whether per-class NMS can crash one of the targets, which are given by name."""
    return not HARMED_BY_PER_CLASS_NMS.isdisjoint(targets)


def libraries_among(targets: Iterable[str]) -> list[str]:
    """Return the targets that read a model's outputs themselves, and so need an SSD's."""
    return [name for name in targets if name in LIBRARIES]


def label_rows(labels: Iterable[str], targets: Iterable[str]) -> list[str]:
    """Return the rows of the label list that these targets need, which are given by name."""
    return ["???", *labels] if HOST_THAT_SKIPS_A_ROW in targets else [*labels]
