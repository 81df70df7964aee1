"""What target libraries require of the files that ssdgate writes."""

from collections.abc import Iterable

from ssdgate.formats.tflite.libraries import HARMED_BY_PER_CLASS_NMS

# These look a class up in a text file by its number. Other hosts read only the metadata.
HOSTS_THAT_INDEX_A_LIST = ("frigate", "pycoral")


def needs_class_blind_nms(targets: Iterable[str]) -> bool:
    """Return whether per-class NMS can crash one of the targets, which are given by name."""
    return not HARMED_BY_PER_CLASS_NMS.isdisjoint(targets)
